"""NVIDIA's real CUPTI headers and libraries, as far as they work without a driver."""

import re
from pathlib import Path

import pytest
from cuda_script import REPLAY, STAND_IN_CUPTI, assert_every_kind_arrived, every_kind_of_record
from replay import assert_same_report, real_trace, write_script
from support import ROOT, record, report, shell, succeeded

RECORDS = ("Kernel", "Memcpy", "Memset", "MemcpyPtoP", "Overhead", "UnifiedMemoryCounter")
# Without a driver, 13.2's library calls itself until the stack overflows.
HEADERS, LIBRARIES = ("12.1", "12.6", "12.9", "13.2"), ("12.1", "12.6", "12.9", "13.0")


def installed(version, pattern):
    found = list(ROOT.glob(f"build/rigs/cuda-{version}/targets/*/{pattern}"))
    return (
        found[0] if found else pytest.skip(f"needs CUDA {version} from conda-forge, which needs micromamba")
    )


def parameter_checks(include):
    declared = (include / "generated_cuda_meta.h").read_text()
    names = re.findall(r'^    \{"(cu\w+)"', (ROOT / "src/agent/cuda/abi.h").read_text(), re.MULTILINE)
    assert len(names) > 20
    for index, name in enumerate(names):
        for variant in re.findall(rf"struct ({name}(?:_ptsz)?_params)_st", declared) or ["missing_" + name]:
            members = re.search(rf"struct {variant}_st \{{(.*?)\}}", declared, re.DOTALL)[1]
            holder = "CUlaunchConfig" if "CUlaunchConfig" in members else variant
            has_stream = "CUstream " in members or holder != variant
            size = re.search(r"size_t (bytesize|size);", members)
            stream = f"1 + offsetof({holder}, hStream)" if has_stream else 0
            yield f"SAME(kParameters[{index}].stream, {stream})"
            yield f"SAME(kParameters[{index}].stream_in_configuration, {int(holder != variant)})"
            yield f"SAME(kParameters[{index}].bytes, {f'1 + offsetof({variant}, {size[1]})' if size else 0})"


@pytest.mark.parametrize("version", HEADERS)
def test_our_declarations_match_nvidias(version):
    include = installed(version, "include/cupti.h").parent
    header = (include / "cupti_activity.h").read_text()
    lines = list(parameter_checks(include))
    for name in RECORDS:
        numbers = re.findall(rf"\}} CUpti_Activity{name}(\d*);", header)
        lines.append(f"using {name} = CUpti_Activity{name}{max(numbers, key=lambda n: int(n or 0))};")
    Path("versioned.h").write_text("\n".join(lines))
    source = ROOT / "tests/rigs/programs/cupti_layout.cpp"
    succeeded(shell("c++", "-std=c++20", "-fsyntax-only", "-I.", f"-I{include}", f"-I{ROOT}/src", source))


def with_real(version):
    library = installed(version, "lib/libcupti.so.1?")
    return {"GPUWHY_CUPTI": str(STAND_IN_CUPTI), "STAND_IN_REAL_CUPTI": str(library)}


@pytest.mark.parametrize("version", LIBRARIES)
def test_the_real_library_names_the_calls_and_walks_the_buffers(version):
    assert_every_kind_arrived(
        every_kind_of_record().record("--trace", "unified-memory", **with_real(version))
    )


def test_the_real_library_walks_a_real_trace():
    trace = real_trace("h100-qwen-0.5b")
    write_script(trace, "script")
    assert_same_report(
        record(REPLAY, "script", options=["--trace", "all-calls"], env=with_real("12.9")), report(trace)
    )


@pytest.mark.parametrize("version", LIBRARIES)
def test_the_real_library_loads_and_its_refusal_is_reported(version):
    """It finds our stand-in of a driver wanting."""
    data = every_kind_of_record().record(GPUWHY_CUPTI=str(installed(version, "lib/libcupti.so.1?")))
    (warning,) = data["warnings"]
    assert data["stdout"] == "done\n" and re.match(r"CUDA is not traced: .* answered CUPTI_ERROR_", warning)
