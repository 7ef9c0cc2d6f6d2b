"""OpenMP, OpenACC and Kokkos on stand-in runtimes with GPUs. tests/rigs has real ones, without GPUs."""

import re
import shutil
from pathlib import Path

import pytest
from cuda_script import STAND_IN_CUPTI
from replay import line
from support import (
    AGENT,
    BUILD,
    GPUWHY,
    RANGES,
    ROOT,
    by_name,
    calls,
    open_work,
    record,
    shell,
    succeeded,
    warned,
)

PROGRAM = BUILD / "tests/bin/directives"
TOOL_LIBRARY = AGENT.parent / "libgpuwhy-directives.so"


def place(word):
    lines = (ROOT / "tests/fakes/directives/program.c").read_text().splitlines()
    (number,) = [n for n, text in enumerate(lines, 1) if text.endswith(f"// {word}")]
    return f"program.c:{number}"


# For each region: its calls, and the kernels and copies beneath it.
REGIONS = {
    "openmp": {
        f"omp target enter data {place('enter')}": (1, ["upload"]),
        f"omp target {place('target')}": (2, ["kernel"] * 2),
        f"omp target {place('nowait')}": (1, ["kernel"]),
        f"omp target exit data {place('exit')}": (1, ["download"]),
    },
    "openacc": {
        "acc enter data solver.f90:20": (1, ["upload"]),
        "acc kernels solver.f90:20": (1, ["kernel"]),
        "acc exit data solver.f90:20": (1, []),
        "acc parallel solver.f90:40": (2, ["kernel"] * 2),
        "acc wait solver.f90:50": (1, []),
        "acc update solver.f90:60": (1, ["download"]),
    },
    "kokkos": {
        "Kokkos deep_copy: x <- Scalar": (1, []),
        "Kokkos deep_copy: x <- x_mirror": (1, ["upload"]),
        "Kokkos parallel_for: fill": (1, ["kernel"]),
        "Kokkos parallel_for: axpy": (2, ["kernel"] * 2),
        "Kokkos fence: before output": (1, []),
        "Kokkos deep_copy: x_mirror <- x": (1, ["download"]),
    },
}

each_model = pytest.mark.parametrize("model", REGIONS)


@pytest.fixture(autouse=True)
def no_other_tools(monkeypatch):
    for name in (
        "OMP_TOOL",
        "OMP_TOOL_LIBRARIES",
        "ACC_PROFLIB",
        "KOKKOS_TOOLS_LIBS",
        "KOKKOS_PROFILE_LIBRARY",
    ):
        monkeypatch.delenv(name, raising=False)


def run(*words, traits="", env=None, **more):
    return record(PROGRAM, *words, env={"FAKE_RUNTIME": traits, **(env or {})}, **more)


def regions_of(model):
    return {name: count for name, (count, _) in REGIONS[model].items()}


def sized(rows, key="name"):
    return {row[key]: (row["calls"], row["bytes"]) for row in rows}


@pytest.mark.parametrize(
    "model, traits, prefix",
    [("openmp", "", "omp"), ("openmp", "6.0 amd", "omp"), ("openacc", "", "acc"), ("kokkos", "", "Kokkos")],
)
def test_without_a_tracer_work_is_counted_but_not_timed(model, traits, prefix):
    data = run(model, traits=traits)
    assert calls(data["regions"]) == regions_of(model) and open_work(data) == []
    assert sized(data["api"]) == {
        f"{prefix} alloc" + ": Cuda" * (model == "kokkos"): (1, 4096),
        f"{prefix} copy to device": (1, 4096),
        f"{prefix} launch": (3, None),
        f"{prefix} copy from device": (1, 1024),
        **({"omp free": (1, None)} if model == "openmp" else {}),
    }
    assert data["kernels"] == data["copies"] == [] and not any(row["gpu_ns"] for row in data["regions"])
    assert warned(data, "are host-side") and warned(data, "5 kernels or copies are left out")


WORK_NS = {"kernel": 40_000, "upload": 7_000, "download": 3_000}


def amd_driver(model):
    """Offload runtimes go straight to HSA, and Kokkos calls HIP."""
    kind = "call" if model == "kokkos" else "hsa"
    write_scripts(kind, "hipLaunchKernel", "hipMemcpyAsync")
    arguments = (
        BUILD / "tests/lib/rocm/libamdhip64.so",
        "fake_hip_play" if kind == "call" else "fake_hsa_play",
    )
    return arguments, {"FAKE_RUNTIME": "amd", "ROCPROFILER_KFD_TOPOLOGY": "stand-in"}


def nvidia_driver(model):
    """Offload runtimes call the driver, and Kokkos the runtime."""
    prefix = "cuda" if model == "kokkos" else "cu"
    write_scripts("call", f"{prefix}LaunchKernel", f"{prefix}MemcpyAsync")
    arguments = BUILD / "tests/lib/libfake_cuda_player.so", "fake_cuda_play"
    return arguments, {"GPUWHY_CUPTI": str(STAND_IN_CUPTI)}


def write_scripts(kind, launch, copy):
    def script(name, call, work_kind, work, size=0):
        lines = line(kind, 0, 1000, call, 1), line(work_kind, 2000, 2000 + WORK_NS[name], work, 1, size=size)
        Path(name).write_text("".join(lines))

    Path("start").write_text("")
    script("kernel", launch, "kernel", "device_kernel")
    script("upload", copy, "copy", "Memcpy HtoD (Pageable -> Device)", 4096)
    script("download", copy, "copy", "Memcpy DtoH (Device -> Pageable)", 1024)


each_driver = pytest.mark.parametrize("driver", [amd_driver, nvidia_driver])


@each_model
@each_driver
def test_work_that_a_tracer_sees_too_counts_once_and_is_labelled(model, driver):
    arguments, env = driver(model)
    data = run(model, *arguments, env=env)
    assert calls(data["kernels"]) == {"device_kernel": 3} and data["warnings"] == []
    assert sized(data["copies"], "direction") == {"h2d": (1, 4096), "d2h": (1, 1024)}
    assert not any(row["name"].startswith(("omp ", "acc ", "Kokkos ")) for row in data["api"])
    assert {name: (row["calls"], row["gpu_ns"] or 0) for name, row in by_name(data["regions"]).items()} == {
        name: (count, sum(WORK_NS[item] for item in work)) for name, (count, work) in REGIONS[model].items()
    }


@each_model
@each_driver
def test_a_construct_selects_a_tracers_work(model, driver):
    arguments, env = driver(model)
    name = next(name for name, count in regions_of(model).items() if count == 2)
    data = run(model, *arguments, env=env, options=["--region", name])
    assert calls(data["kernels"]) == {"device_kernel": 2} and data["copies"] == []


@each_model
def test_a_tracer_of_another_vendor_does_not_cover_the_device(model):
    arguments, env = amd_driver(model)
    for name in WORK_NS:
        Path(name).write_text("")
    data = run(model, *arguments, env={**env, "FAKE_RUNTIME": ""})
    assert [count for name, count in calls(data["api"]).items() if name.endswith(" launch")] == [3]


@pytest.mark.parametrize("traits", ["", "6.0"])
def test_openmp_routines(traits):
    data = run("routines", traits=traits)
    assert sized(data["api"]) == {"omp copy between devices": (1, 200), "omp memset": (1, 300)}


@pytest.mark.parametrize("traits", ["llvm-17", "5.0"])
def test_older_openmp_runtimes_still_give_lines(traits):
    assert calls(run("openmp", traits=traits)["regions"]) == regions_of("openmp")


def test_the_agent_may_be_listed_as_an_openmp_tool():
    assert calls(run("openmp", env={"OMP_TOOL_LIBRARIES": str(AGENT)})["regions"]) == regions_of("openmp")


def test_an_openmp_runtime_without_target_callbacks():
    data = run("openmp", traits="llvm-16")
    assert data["regions"] == [] and warned(data, "needs LLVM 17 or later")


@pytest.mark.parametrize(
    "options", [[], ["--region", f"omp target {place('nowait')}"]], ids=["all", "region"]
)
def test_openmp_on_many_threads_and_in_a_forked_child(options):
    data = run("crowd", options=options)
    assert calls(data["regions"]) == {f"omp target {place('nowait')}": 3201}
    assert calls(data["api"]) == {"omp launch": 3201}


@each_model
def test_region_option(model):
    name = next(name for name, count in regions_of(model).items() if count == 2)
    data = run(model, options=["--region", name])
    assert calls(data["regions"]) == {name: 2} and list(calls(data["api"]).values()) == [2]


@each_model
def test_each_source_works_alone_and_can_be_left_out(model):
    assert calls(run(model, options=["--trace", model])["regions"]) == regions_of(model)
    others = ",".join(other for other in REGIONS if other != model)
    assert run(model, options=["--trace", others])["regions"] == []


def test_names_without_symbols():
    succeeded(shell("strip", "-o", "bare", PROGRAM))
    regions = calls(record("./bare", "openmp")["regions"])
    assert sorted(regions.values()) == [1, 1, 1, 2]
    assert all(re.fullmatch(r"omp target ([a-z]+ data )?bare\+0x[0-9a-f]+", name) for name in regions)


def test_a_programs_own_names_that_look_like_addresses():
    names = ["omp a /dev/stdin+0x10", "omp b /missing+0x10", "omp c /bin/sh+0x", "acc d+0x1 /bin/sh"]
    data = record(RANGES, *[f"mark:{name}" for name in names])
    assert set(calls(data["marks"])) == {"omp a stdin+0x10", "omp b missing+0x10", *names[2:]}


def test_openacc_on_the_host_has_only_regions():
    data = run("openacc", traits="host")
    assert calls(data["regions"]) == regions_of("openacc") and data["api"] == data["warnings"] == []


def test_an_openacc_runtime_with_another_layout_is_not_harmed():
    regions = calls(run("openacc", traits="wide")["regions"])
    assert sum(regions.values()) == 7 and all(" program.c:" in name for name in regions)


def test_crays_openacc_is_left_alone():
    shutil.copy(BUILD / "tests/lib/directives/libomptarget.so", "libcrayacc_amdgpu.so")
    data = run("openacc", env={"LD_PRELOAD": str(Path("libcrayacc_amdgpu.so").resolve())})
    assert data["regions"] == data["api"] == []


def tool_from(source, name="tool.so"):
    succeeded(shell("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", name, input=source))
    return str(Path(name).resolve())


OPENMP_TOOL = """
#include <stdio.h>
static int initialize(void) { return puts("initialized"); }
static void finalize(void) {}
static void* tool[] = {initialize, finalize, 0};
void* ompt_start_tool(void) { return tool; }
"""


def test_rocprofiler_sdk_keeps_openmp_only_for_a_tool_of_the_users():
    env = {"LD_PRELOAD": tool_from(OPENMP_TOOL, "librocprofiler-sdk.so.1"), "ROCP_TOOL_LIBRARIES": ""}
    idle = run("openmp", env=env, options=["--trace", "openmp"])
    assert calls(idle["regions"]) == regions_of("openmp") and idle["stdout"] == ""
    busy = run("openmp", env={**env, "ROCP_TOOL_LIBRARIES": "libtheirs.so"}, options=["--trace", "openmp"])
    assert busy["regions"] == [] and busy["stdout"] == "initialized\n" and warned(busy, "takes one tool")


KOKKOS_TOOL = (
    '#include <stdio.h>\nvoid kokkosp_begin_parallel_for(const char* name) { printf("saw %s\\n", name); }'
)


def test_kokkos_adds_no_fences_and_no_complaint():
    data = run("kokkos", options=["-q"])
    assert (data["stdout"], data["stderr"]) == ("1 fences\n", "")
    assert shell(PROGRAM, "kokkos", env={"KOKKOS_TOOLS_LIBS": tool_from(KOKKOS_TOOL)}).stdout.endswith(
        "4 fences\n"
    )


def test_kokkos_adds_no_fences_without_the_agent():
    result = succeeded(shell(PROGRAM, "kokkos", env={"KOKKOS_TOOLS_LIBS": str(TOOL_LIBRARY)}))
    assert (result.stdout, result.stderr) == ("1 fences\n", "")


@pytest.mark.parametrize("variable", ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"])
@pytest.mark.parametrize("in_script", [False, True])
def test_a_users_kokkos_tool_wins(variable, in_script):
    tool = tool_from(KOKKOS_TOOL)
    if in_script:
        data = record("sh", "-c", f'export {variable}={tool}; "$0" kokkos', PROGRAM)
    else:
        data = run("kokkos", env={variable: tool})
        assert f"Kokkos is not traced, because {variable}" in data["stderr"]
    assert data["stdout"] == shell(PROGRAM, "kokkos", env={variable: tool}).stdout
    assert data["stdout"].count("saw axpy") == 2 and data["regions"] == []


@each_model
def test_a_nested_run_counts_once(model):
    data = record(GPUWHY, "run", "--", PROGRAM, model)
    assert calls(data["regions"]) == regions_of(model) and "not traced" not in data["stderr"]


def test_a_missing_tool_library_is_not_named_to_the_program():
    Path("bin").mkdir()
    Path("lib/gpuwhy").mkdir(parents=True)
    shutil.copy(GPUWHY, "bin")
    shutil.copy(AGENT, "lib/gpuwhy")
    result = succeeded(shell("bin/gpuwhy", "run", "-q", "--trace", "openacc,kokkos", "--", PROGRAM, "kokkos"))
    assert (
        result.stderr.startswith("gpuwhy: OpenACC and Kokkos are not traced")
        and result.stderr.count("\n") == 1
    )
