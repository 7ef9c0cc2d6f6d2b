"""OpenMP offload on LLVM, OpenACC from GCC, and Kokkos, each with its real runtime."""

import re
import shutil
from pathlib import Path

import pytest
from support import AGENT, GPUWHY, ROOT, by_name, calls, record, report, shell, succeeded, warned

PROGRAMS = ROOT / "tests/rigs/programs"
LLVM_LIBRARIES = Path("/usr/lib/llvm-19/lib")
KOKKOS_HEADERS = Path("/usr/include/trilinos")
TOOL_LIBRARY = AGENT.parent / "libgpuwhy-directives.so"
ARRAY = 4 << 16

CLANG = ["clang-19", "-O2", "-fopenmp", f"-Wl,-rpath,{LLVM_LIBRARIES}"]
OFFLOAD = [*CLANG, f"-fopenmp-targets={shell('uname', '-m').stdout.strip()}-pc-linux-gnu"]
ACC = ["-g", "-O2", "-fopenacc", "-foffload=disable"]
SHARED = ["-shared", "-fPIC"]
RECIPES = {
    "offload": [*OFFLOAD, "-g", "omp_offload.c"],
    "offload-bare": [*OFFLOAD, "omp_offload.c"],
    "offload-with-tool": [*OFFLOAD, "omp_offload.c", "users_tool.c"],
    "offload.so": [*OFFLOAD, "-g", *SHARED, "omp_offload.c"],
    "offload-with-tool.so": [*OFFLOAD, *SHARED, "omp_offload.c", "users_tool.c"],
    "host": [*CLANG, "omp_host.c"],
    "loader": ["gcc", "omp_host.c"],
    "omp-tool.so": ["clang-19", *SHARED, "users_tool.c"],
    "tool.so": ["gcc", *SHARED, "users_tool.c"],
    "acc": ["gcc", *ACC, "acc_saxpy.c"],
    "acc.so": ["gcc", *ACC, *SHARED, "acc_saxpy.c"],
    "solver": ["gfortran", *ACC, "acc_solver.f90"],
    "kokkos": ["g++", "-std=c++17", f"-I{KOKKOS_HEADERS}", "kokkos_axpy.cpp", "-ltrilinos_kokkoscore"],
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")

    def build(name):
        if not shutil.which(RECIPES[name][0]):
            pytest.skip(f"needs {RECIPES[name][0]}")
        if name == "kokkos":
            need_kokkos()
        if not (folder / name).exists():
            succeeded(shell(*RECIPES[name], "-o", folder / name, cwd=PROGRAMS))
        return folder / name

    return build


@pytest.fixture(autouse=True)
def no_help_from_the_environment(monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")


def need_kokkos():
    if not (KOKKOS_HEADERS / "Kokkos_Core.hpp").exists():
        pytest.skip("needs Kokkos (Debian: libtrilinos-kokkos-dev)")


def line(source, word):
    """The place of the construct whose comment is `word`."""
    lines = (PROGRAMS / source).read_text().splitlines()
    (number,) = [n for n, text in enumerate(lines, 1) if re.search(rf"(//|!) {word}$", text)]
    return f"{source}:{number}"


def unchanged(*command, options=(), env=None):
    """Records the command, which must print just what it prints alone."""
    alone = succeeded(shell(*command, env=env))
    data = record(*command, options=["-q", *options], env=env)
    assert data["stdout"] == alone.stdout != ""
    assert re.sub(r"(?m)^gpuwhy: .*\n", "", data["stderr"]) == alone.stderr
    return data


def sized(rows, key="name"):
    return {row[key]: (row["calls"], row["bytes"]) for row in rows}


SAXPY = f"omp target {line('omp_offload.c', 'saxpy')}"
UPDATE = f"omp target update {line('omp_offload.c', 'update')}"
OFFLOAD_REGIONS = {
    SAXPY: 20,
    UPDATE: 1,
    f"omp target enter data {line('omp_offload.c', 'enter')}": 1,
    f"omp target exit data {line('omp_offload.c', 'exit')}": 1,
}


def test_openmp_counts_bytes_and_lines(built):
    data = unchanged(built("offload"))
    assert calls(data["regions"]) == OFFLOAD_REGIONS and calls(data["kernels"]) == {SAXPY: 20}
    assert sized(data["copies"], "direction") == {"h2d": (2, 2 * ARRAY), "d2h": (2, ARRAY + 400)}
    assert sized(data["api"])["omp alloc"] == (2, 2 * ARRAY) and calls(data["api"])["omp free"] == 2
    assert by_name(data["regions"])[SAXPY]["gpu_ns"] == data["kernels"][0]["total_ns"] > 0
    assert len(data["warnings"]) == 1 and warned(data, "host-side")


def test_openmp_nowait_on_two_devices(built):
    data = unchanged(built("offload"), "tasks")
    name = f"omp target {line('omp_offload.c', 'nowait')}"
    assert calls(data["regions"]) == calls(data["kernels"]) == {name: 8}
    assert sized(data["copies"], "direction") == {"d2h": (8, 64)}
    assert data["regions"][0]["gpu_ns"] > 0 and len(data["ranks"][0]["gpus"]) == 2


def test_openmp_routines_outside_constructs(built):
    data = unchanged(built("offload"), "routines")
    # The host device cannot copy within itself, so those 16 bytes go by way of the host.
    assert sized(data["copies"], "direction") == {"h2d": (2, 1000 + 16), "d2h": (2, 16 + 8)}
    assert sized(data["api"])["omp alloc"] == (2, 2000) and data["regions"] == []


@pytest.mark.parametrize("name, kernels, copies", [(SAXPY, 20, {}), (UPDATE, 0, {"d2h": (1, 400)})])
def test_openmp_region_option(built, name, kernels, copies):
    data = unchanged(built("offload"), options=["--region", name])
    assert calls(data["regions"]) == {name: OFFLOAD_REGIONS[name]}
    assert calls(data["kernels"]).get(SAXPY, 0) == kernels and sized(data["copies"], "direction") == copies


def test_openmp_names_without_debug_information(built):
    first, second = (calls(unchanged(built("offload-bare"))["regions"]) for _ in range(2))
    assert first == second and sum(first.values()) == 23
    assert all(re.fullmatch(r"omp target [a-z ]+ \(offload-bare\+0x[0-9a-f]+\)", name) for name in first)


def test_openmp_names_in_an_agents_own_file(built):
    regions = calls(record("env", "-u", "GPUWHY_SESSION", built("offload"))["regions"])
    assert regions.pop(SAXPY) == 20 and len(regions) == 3
    assert all(re.fullmatch(rf"omp target [a-z ]+ {built('offload')}\+0x[0-9a-f]+", name) for name in regions)


@pytest.mark.parametrize("times", [1, 2])
def test_openmp_loaded_late(built, times):
    data = unchanged(built("loader"), *[built("offload.so")] * times)
    assert calls(data["regions"]) == {name: count * times for name, count in OFFLOAD_REGIONS.items()}
    assert calls(data["kernels"]) == {SAXPY: 20 * times}


def test_openmp_offload_loaded_after_host_code(built):
    command = built("host"), built("offload.so")
    data = unchanged(*command)
    assert data["regions"] == [] and warned(data, "set OMP_TOOL=enabled")
    assert calls(record(*command, env={"OMP_TOOL": "enabled"})["regions"]) == OFFLOAD_REGIONS


def test_openmp_without_offload_is_left_alone(built):
    data = unchanged(built("host"))
    assert data["stdout"] == "4950 no tool\n"
    assert data["warnings"] == [] and data["overhead"]["own_ns"] == 0


AT_LOAD = """
#include <stdio.h>
__attribute__((constructor)) static void start(void) {
#pragma omp parallel num_threads(1)
  puts(NAME);
}
"""


@pytest.mark.parametrize("late", [False, True], ids=["linked", "late"])
def test_constructors_that_use_llvms_openmp_behind_gccs(built, late):
    def link(compiler, source, name, *options):
        words = "-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", *options, "-o", name
        succeeded(shell(*compiler, f'-DNAME="{name}"', *words, input=source))

    link([*CLANG, *SHARED], AT_LOAD, "inner.so")
    link([*CLANG, *SHARED], AT_LOAD, "outer.so", "./inner.so")
    link(["gcc", *(SHARED if late else [])], "int main(void) { return 0; }", "app", "-lgomp", "./outer.so")
    command = [built("loader"), "./app"] if late else ["./app"]
    assert unchanged("timeout", "20", *command)["stdout"] == "inner.so\nouter.so\n"


MAY_USE_MPI = """
#include <stdio.h>
__attribute__((weak)) int MPI_Init();
int has_mpi(void) { return MPI_Init != NULL; }
__attribute__((constructor)) static void start(void) { puts(NAME); }
"""


def test_libgomp_does_not_change_the_order_of_constructors():
    libraries = "./first.so", "./second.so"
    for name in libraries:
        succeeded(shell("gcc", *SHARED, f'-DNAME="{name}"', "-x", "c", "-", "-o", name, input=MAY_USE_MPI))
    succeeded(shell("gcc", PROGRAMS / "omp_host.c", "-Wl,--no-as-needed", *libraries, "-lgomp", "-o", "app"))
    assert sorted(unchanged("./app")["stdout"].split()) == list(libraries)


COUNTS_C_LIBRARIES = """
#include <stdio.h>
#include <string.h>
int main(void) {
  char line[4096];
  int found = 0;
  FILE* maps = fopen("/proc/self/maps", "r");
#pragma omp parallel num_threads(1)
  while (fgets(line, sizeof line, maps) != NULL) found += strstr(line, "/libc.so") != NULL;
  printf("%d\\n", found);
}
"""


def test_a_static_program_gets_no_second_c_library():
    """It would crash if it had been linked with another release of glibc."""
    succeeded(shell("gcc", "-static", "-fopenmp", "-x", "c", "-", "-o", "app", input=COUNTS_C_LIBRARIES))
    assert unchanged("./app")["stdout"] == "0\n"


@pytest.mark.parametrize("way", ["listed", "preloaded", "linked", "linked-late"])
def test_a_users_openmp_tool_wins(built, way):
    command, env = {
        "listed": lambda: ([built("offload")], {"OMP_TOOL_LIBRARIES": f"/missing.so:{built('omp-tool.so')}"}),
        "preloaded": lambda: ([built("offload")], {"LD_PRELOAD": str(built("omp-tool.so"))}),
        "linked": lambda: ([built("offload-with-tool")], {}),
        "linked-late": lambda: ([built("loader"), built("offload-with-tool.so")], {}),
    }[way]()
    data = unchanged(*command, env=env)
    assert data["stdout"].startswith("tool: asked\ntool: initialized\n")
    assert data["regions"] == [] and warned(data, "OpenMP offload is not traced") and warned(data, "tool")


def test_a_users_openmp_tool_declines(built):
    data = unchanged(
        built("offload"), env={"OMP_TOOL_LIBRARIES": str(built("omp-tool.so")), "TOOL_DECLINES": "1"}
    )
    assert data["stdout"].count("tool: asked") == 1 and calls(data["regions"]) == OFFLOAD_REGIONS


def test_a_users_openmp_tool_gets_the_programs_return_addresses(built):
    env = {"OMP_TOOL_LIBRARIES": str(built("omp-tool.so")), "TOOL_WANTS_TARGETS": "1"}
    data = unchanged(built("offload"), env={**env, "LD_LIBRARY_PATH": str(LLVM_LIBRARIES)})
    assert data["stdout"].count(f"tool: called from {built('offload')}\n") == 2 * 23


def test_archer_keeps_its_place(built):
    succeeded(shell("gcc", *SHARED, "-x", "c", "-", "-o", "tsan.so", input="void __tsan_init(void) {}"))
    data = unchanged(built("offload"), env={"LD_PRELOAD": str(Path("tsan.so").resolve())})
    assert data["regions"] == [] and warned(data, "Archer")


def test_the_user_is_told_if_libomp_stays_out_of_reach(built):
    for file, folder in ((GPUWHY, "bin"), (AGENT, "lib/gpuwhy")):
        Path(folder).mkdir(parents=True)
        shutil.copy(file, folder)
    command = "bin/gpuwhy", "run", "--trace", "openmp", "--", built("offload")
    succeeded(shell(*command))
    assert warned(report(), f"add its folder, {LLVM_LIBRARIES}/, to LD_LIBRARY_PATH")
    succeeded(shell(*command, env={"LD_LIBRARY_PATH": str(LLVM_LIBRARIES)}))
    assert calls(report()["regions"]) == OFFLOAD_REGIONS


def test_openmp_tools_disabled(built):
    data = unchanged(built("offload"), env={"OMP_TOOL": "disabled"})
    assert data["regions"] == [] and warned(data, "OMP_TOOL is set to disabled")


def test_openmp_not_chosen(built):
    data = unchanged(built("offload"), options=["--trace", "roctx"])
    assert data["regions"] == data["kernels"] == [] and not warned(data, "OpenMP")


# GCC reports `kernels` and `serial` as `parallel`.
ACC_SAXPY = f"acc parallel {line('acc_saxpy.c', 'saxpy')}"
ACC_REGIONS = {
    ACC_SAXPY: 20,
    f"acc parallel {line('acc_saxpy.c', 'halve')}": 5,
    f"acc enter data {line('acc_saxpy.c', 'enter')}": 1,
    f"acc update {line('acc_saxpy.c', 'update')}": 1,
    f"acc exit data {line('acc_saxpy.c', 'exit')}": 1,
}


@pytest.mark.parametrize(
    "programs, times", [(["acc"], 1), (["loader", "acc.so", "acc.so"], 2)], ids=["linked", "late"]
)
def test_openacc_in_c(built, programs, times):
    data = unchanged(*map(built, programs))
    assert calls(data["regions"]) == {name: count * times for name, count in ACC_REGIONS.items()}
    assert data["kernels"] == data["copies"] == data["devices"] == data["warnings"] == []


def test_openacc_in_fortran(built):
    assert calls(unchanged(built("solver"))["regions"]) == {
        f"acc enter data {line('acc_solver.f90', 'enter')}": 1,
        f"acc parallel {line('acc_solver.f90', 'stencil')}": 30,
        f"acc parallel {line('acc_solver.f90', 'swap')}": 30,
        f"acc exit data {line('acc_solver.f90', 'exit')}": 1,
    }


def test_openacc_constructs_within_a_construct_do_not_abort(built):
    nested = f"acc parallel {line('acc_saxpy.c', 'nested')}"
    assert calls(unchanged(built("acc"), "nested")["regions"]) == {**ACC_REGIONS, ACC_SAXPY: 21, nested: 1}


def test_openacc_region_option(built):
    assert calls(unchanged(built("acc"), options=["--region", f"*{ACC_SAXPY[4:]}"])["regions"]) == {
        ACC_SAXPY: 20
    }


def test_a_users_openacc_tool_runs_beside_ours(built):
    data = unchanged(built("acc"), env={"ACC_PROFLIB": str(built("tool.so"))})
    assert data["stdout"].count("tool: compute") == 25 and calls(data["regions"]) == ACC_REGIONS


KOKKOS_REGIONS = {
    "Kokkos parallel_scan: count": 1,
    "Kokkos deep_copy: y <- x": 1,
    "Kokkos parallel_for: axpy": 20,
    "Kokkos parallel_reduce: sum": 1,
    "step": 20,
    "steps": 1,
}


def fences(output):
    return int(re.search(r"after (\d+) fences", output)[1])


@pytest.mark.parametrize("env", [{}, {"KOKKOS_PROFILE_LIBRARY": str(TOOL_LIBRARY)}], ids=["found", "named"])
def test_kokkos_adds_no_fences(built, env):
    alone = succeeded(shell(built("kokkos"))).stdout
    with_plain_tool = shell(built("kokkos"), env={"KOKKOS_PROFILE_LIBRARY": str(built("tool.so"))}).stdout
    assert fences(with_plain_tool) == fences(alone) + 21
    data = record(built("kokkos"), env=env)
    assert data["stdout"] == alone and data["warnings"] == []
    assert calls(data["regions"]) == KOKKOS_REGIONS and calls(data["marks"]) == {"done": 1}


def test_kokkos_allocations_and_region_option(built):
    data = unchanged(built("kokkos"), options=["--region", "step"])
    assert calls(data["regions"]) == {"step": 20, "Kokkos parallel_for: axpy": 20} and data["api"] == []
    # Each of the two views has a header of 128 bytes, and the serial back end has 10 KiB of scratch space.
    count, size = sized(unchanged(built("kokkos"))["api"])["Kokkos alloc: Host"]
    assert count == 3 and 2 * 8000 + 10240 <= size < 2 * 8000 + 12288


@pytest.mark.parametrize("way", ["variable", "script", "argument"])
def test_a_users_kokkos_tool_wins(built, way):
    setting = f"KOKKOS_PROFILE_LIBRARY={built('tool.so')}"
    command = {
        "variable": [built("kokkos")],
        "script": ["env", setting, built("kokkos")],
        "argument": [built("kokkos"), f"--kokkos-tools-library={built('tool.so')}"],
    }[way]
    data = unchanged(*command, env=dict([setting.split("=", 1)]) if way == "variable" else None)
    assert data["stdout"].count("tool: axpy") == 20 and "tool: sum" in data["stdout"]
    assert data["regions"] == [] and warned(data, "Kokkos is not traced") == (way != "argument")


def check_declarations(compiler, header, source, pairs):
    lines = [
        "#include <cstddef>",
        "#include <type_traits>",
        f"#include <{header}>",
        f'#include "agent/{source}/abi.h"',
    ]
    lines += [f"using namespace gpuwhy::agent::{source};", SAME_SHAPE]
    lines += [f"static_assert(long({ours}) == long({theirs}));" for ours, theirs in pairs]
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    succeeded(
        shell(
            *compiler,
            "-std=c++20",
            "-fsyntax-only",
            f"-I{ROOT}/src",
            "-x",
            "c++",
            "-",
            input="\n".join(lines),
        )
    )


# Function types match if they have as many parameters, each of the same size and a pointer or not alike.
SAME_SHAPE = """
template <class R, class... A> constexpr long shape(R (*)(A...)) {
  unsigned long code = std::is_void_v<R>;
  ((code = code * 131 + sizeof(A) * 2 + std::is_pointer_v<A>), ...);
  return code;
}
"""


def same_fields(ours, theirs, fields):
    pairs = [field.split("=") if "=" in field else (field, field) for field in fields.split()]
    checks = [(f"offsetof({ours}, {a})", f"offsetof({theirs}, {b})") for a, b in pairs]
    return checks + [(f"sizeof({ours}::{a})", f"sizeof({theirs}::{b})") for a, b in pairs]


def snake(name):
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


def test_our_openmp_declarations_match_llvms():
    callbacks = "Target DeviceInitialize TargetEmi TargetDataOpEmi TargetSubmitEmi".split()
    pairs = [(f"k{name}Callback", f"ompt_callback_{snake(name)}") for name in callbacks]
    pairs += [(f"shape(({name}*)0)", f"shape(ompt_callback_{snake(name)}_t{{}})") for name in callbacks]
    names = "SetSometimes ScopeBegin ScopeEnd Target TargetEnterData TargetExitData TargetUpdate"
    pairs += [(f"k{name}", f"ompt_{snake(name)}") for name in names.split()]
    for name in "Alloc TransferToDevice TransferFromDevice Delete".split():
        pairs += [(f"k{name}", f"ompt_target_data_{snake(name)}")]
        pairs += [(f"k{name} + kAsync", f"ompt_target_data_{snake(name)}_async")]
    pairs += [("kTargetUpdate + kNowait", "ompt_target_update_nowait")]
    pairs += [
        ("kScopeBegin | kScopeEnd", "ompt_scope_beginend"),
        ("shape(SetCallback{})", "shape(ompt_set_callback_t{})"),
    ]
    pairs += same_fields("Tool", "ompt_start_tool_result_t", "initialize finalize tool_data")
    check_declarations(["clang++-19"], "omp-tools.h", "openmp", pairs)


def test_our_openacc_declarations_match_gccs():
    events = "Alloc EnterDataStart ExitDataStart UpdateStart ComputeConstructStart EnqueueLaunchStart"
    events += " EnqueueUploadStart EnqueueDownloadStart WaitStart Last"
    pairs = [(f"k{name}", f"acc_ev_{snake(name)}") for name in events.split()]
    pairs += [(f"k{name} + 1", f"acc_ev_{snake(name[:-5])}_end") for name in events.split()[1:-1]]
    pairs += [
        (f"k{name}", f"acc_construct_{snake(name)}") for name in "Parallel Kernels RuntimeApi Serial".split()
    ]
    pairs += [("kDeviceHost", "acc_device_host"), ("kGccDeviceRadeon", "acc_device_radeon")]
    pairs += [("kDeviceApiCuda", "acc_device_api_cuda"), ("shape(Register{})", "shape(acc_prof_reg{})")]
    pairs += same_fields("ProfInfo", "acc_prof_info", "event_type valid_bytes device_type src_file line_no")
    pairs += same_fields("EventInfo", "acc_data_event_info", "parent_construct name=var_name bytes")
    pairs += same_fields("EventInfo", "acc_launch_event_info", "name=kernel_name")
    pairs += same_fields("ApiInfo", "acc_api_info", "device_api")
    check_declarations(["g++"], "acc_prof.h", "openacc", pairs)


def test_our_kokkos_declarations_match_kokkos():
    need_kokkos()
    used = re.findall(r"^    \.(\w+) =", (ROOT / "src/agent/kokkos/events.cpp").read_text(), re.MULTILINE)
    assert len(used) == 20
    theirs = "Kokkos_Profiling_EventSet"
    pairs = same_fields("EventSet", theirs, " ".join(used))
    pairs += [(f"shape(EventSet{{}}.{name})", f"shape({theirs}{{}}.{name})") for name in used]
    pairs += [
        ("sizeof(EventSet)", f"sizeof({theirs})"),
        ("kFirstVersionWithSettings", "KOKKOSP_INTERFACE_VERSION"),
    ]
    pairs += same_fields("ToolSettings", "Kokkos_Tools_ToolSettings", "requires_global_fencing")
    tools = "Kokkos::Tools::Experimental"
    pairs += [
        ("kCudaSpaceType", f"{tools}::DeviceType::Cuda"),
        ("kHipSpaceType", f"{tools}::DeviceType::HIP"),
    ]
    pairs += [("kSpaceTypeShift", f"{tools}::instance_bits")]
    check_declarations(["g++", f"-I{KOKKOS_HEADERS}"], "impl/Kokkos_Profiling_Interface.hpp", "kokkos", pairs)
