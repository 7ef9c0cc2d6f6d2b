"""Programs, headers and C libraries that we did not write."""

import re

import pytest
from support import AGENT, BUILD, ROOT, RANGES, calls, record, shell, succeeded, total_calls

CONDA = ROOT / "build/rigs/conda"

NVTX_LAYOUT = """
#include <nvtx3/nvToolsExt.h>
#include "agent/nvtx/abi.h"
using namespace gpuwhy::agent::nvtx;
#define SAME(ours, theirs) static_assert(long(ours) == long(theirs));
SAME(sizeof(Attributes), sizeof(nvtxEventAttributes_t))
SAME(offsetof(Attributes, message_type), offsetof(nvtxEventAttributes_t, messageType))
SAME(offsetof(Attributes, message), offsetof(nvtxEventAttributes_t, message))
SAME(sizeof(Callbacks), sizeof(NvtxExportTableCallbacks))
SAME(kCallbacksTable, NVTX_ETID_CALLBACKS)
SAME(kCoreModule, NVTX_CB_MODULE_CORE)
SAME(kDomainModule, NVTX_CB_MODULE_CORE2)
SAME(kNoDepthTracking, NVTX_NO_PUSH_POP_TRACKING)
SAME(kAscii, NVTX_MESSAGE_TYPE_ASCII)
SAME(kUnicode, NVTX_MESSAGE_TYPE_UNICODE)
SAME(kRegistered, NVTX_MESSAGE_TYPE_REGISTERED)
"""


def from_conda(pattern):
    found = list(CONDA.glob(pattern))
    return found[0] if found else pytest.skip(f"needs {pattern} from conda-forge, which needs micromamba")


def test_clpeak():
    data = record("clpeak", "--kernel-latency")
    assert re.search(r"Kernel launch latency : [\d.]+ us", data["stdout"])
    assert total_calls(data["kernels"]) == 20_002 and data["warnings"] == []


def test_clblast():
    data = record("clblast_test_xaxpy")
    failures = re.findall(r"(\d+) test\(s\) failed", data["stdout"])
    assert set(failures) == {"0"}
    assert total_calls(data["kernels"]) == 144 and data["warnings"] == []


def test_our_nvtx_declarations_match_nvidias():
    include = from_conda("targets/*/include/nvtx3").parent
    callbacks = re.findall(
        r"^  k((?:Domain|Mark|Range)\w+)", (ROOT / "src/agent/nvtx/abi.h").read_text(), re.MULTILINE
    )
    assert len(callbacks) == 20
    checks = [f"SAME(k{name}, NVTX_CBID_CORE{'2' * name.startswith('Domain')}_{name})" for name in callbacks]
    compiler = ["c++", "-std=c++20", "-fsyntax-only", f"-I{include}", f"-I{ROOT}/src", "-x", "c++", "-"]
    succeeded(shell(*compiler, input=NVTX_LAYOUT + "\n".join(checks)))


def test_a_program_built_with_the_real_nvtx():
    includes = [from_conda("targets/*/include/nvtx3").parent, ROOT / "include", ROOT / "tests/fakes/roctx"]
    libraries = [
        f"-Wl,-rpath,{BUILD}/lib:{BUILD}/tests/lib",
        BUILD / "lib/libgpuwhy.so",
        BUILD / "tests/lib/libroctx64.so",
    ]
    source = ROOT / "tests/programs/ranges.cpp"
    succeeded(
        shell("c++", "-std=c++20", *[f"-I{path}" for path in includes], source, "-o", "real", *libraries)
    )
    steps = "nvtx-forms threads:4 children:2 begin:a end mark:b".split()
    real, stand_in = record("./real", *steps), record(RANGES, *steps)
    assert calls(real["regions"]) == calls(stand_in["regions"]) and len(real["regions"]) == 9
    assert real["stdout"] == stand_in["stdout"] == shell("./real", *steps).stdout


@pytest.mark.parametrize("prefix", [[], ["env", "-u", "GPUWHY_SESSION"]], ids=["collected", "own-file"])
def test_the_agent_runs_on_glibc_2_28(prefix):
    sysroot = from_conda("*/sysroot")
    source = '#include <gpuwhy/gpuwhy.h>\nint main(void) { gpuwhy_mark("old"); }'
    link = [
        f"-Wl,--dynamic-linker={sysroot}/lib64/ld-2.28.so",
        f"-Wl,--disable-new-dtags,-rpath,{sysroot}/lib64:{BUILD}/lib",
    ]
    start_files = [
        f"-B{sysroot}/usr/lib64",
        f"--sysroot={sysroot}",
        f"-L{sysroot}/usr/lib64",
        f"-L{sysroot}/lib64",
    ]
    words = ["cc", "-x", "c", "-", "-x", "none", "-o", "old", f"-I{ROOT}/include", BUILD / "lib/libgpuwhy.so"]
    succeeded(shell(*words, *start_files, *link, input=source))
    data = record(*prefix, "env", "LD_BIND_NOW=1", "LD_DEBUG=files", "./old")
    assert calls(data["marks"]) == {"old": 1}
    assert (
        f"calling init: {sysroot}/lib64/libc.so.6" in data["stderr"]
        and f"calling init: {AGENT}" in data["stderr"]
    )
