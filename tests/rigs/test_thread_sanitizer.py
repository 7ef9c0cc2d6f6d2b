"""ThreadSanitizer finds nothing in the agent. tests/tsan/CMakeLists.txt builds what runs here."""

import platform
import subprocess
from pathlib import Path

import pytest
from replay import line
from support import BUILD, report, shell

TREE = BUILD / "tsan"
CROWD = TREE / "tests/bin/crowd"
RANGES = TREE / "tests/bin/ranges"
LIBRARIES = TREE / "tests/lib"
RACE_FOUND = 66
ENVIRONMENT = {
    "TSAN_OPTIONS": f"exitcode={RACE_FOUND} atexit_sleep_ms=0",
    "GPUWHY_CUPTI": str(LIBRARIES / "cuda/lib64/libcupti.so.12"),
    "ROCPROFILER_KFD_TOPOLOGY": "stand-in",
}
# Older sanitizers cannot start where addresses are as random as newer kernels make them.
FIXED_ADDRESSES = ["setarch", platform.machine(), "-R"]

# name: (command, options of `gpuwhy run`, the sources that have to give events)
SCENARIOS = {
    "ranges": ([RANGES, *"threads:16 use:roctx threads:16 use:regions threads:16".split()], [], "roctx"),
    "every-api": ([CROWD, "every-api"], [], "nvtx"),
    "little-memory": ([CROWD, "every-api"], ["--memory", "8M"], "nvtx"),
    "region": ([CROWD, "every-api"], ["--region", "roctx"], "roctx"),
    "window": ([CROWD, "every-api"], ["--delay", "200ms", "--duration", "300ms"], "nvtx"),
    "start-stop": ([CROWD, "start-stop"], [], "regions"),
    "new-names": ([CROWD, "new-names"], [], "nvtx"),
    "domains": ([CROWD, "domains"], [], "nvtx"),
    "brief-threads": ([CROWD, "brief-threads"], [], "nvtx"),
    "exit-in-flight": ([CROWD, "exit-in-flight"], [], "nvtx"),
    "opencl": ([CROWD, "opencl"], [], "opencl"),
    "cuda": ([TREE / "tests/bin/cuda_replay", "cuda.script"], [], "cuda"),
    "hip": ([CROWD, "call", LIBRARIES / "rocm/libamdhip64.so", "fake_hip_play", "hip.script"], [], "hip"),
    "mpi": ([CROWD, "mpi"], [], "mpi"),
    "nccl-hooks": (["FAKE_NCCL_RELEASE=22105", CROWD, "nccl"], [], "nccl"),
    "nccl-plugin": (["FAKE_NCCL_RELEASE=22902", CROWD, "nccl"], [], "nccl"),
    "directives": ([CROWD, "directives"], [], "openmp openacc kokkos"),
    "libgomp": ([CROWD, "libgomp"], [], "openacc"),
}


def launch_copy_and_wait(vendor, index=0, thread=0):
    """A part of a script for a vendor's stand-in. CUDA's keeps to the clock only where it is told to wait."""
    ns, first = index * 200_000, 3 * index + 1
    place = {"thread": thread, "stream": thread}
    lines = [line("wait", ns, ns, "-", **place)] if vendor == "cuda" else []
    lines += [
        line("call", ns, ns + 5000, f"{vendor}LaunchKernel", first, **place),
        line("kernel", ns + 9000, ns + 20_000, f"kernel{index % 50}", first, **place),
        line("call", ns + 10_000, ns + 15_000, f"{vendor}MemcpyAsync", first + 1, **place),
        line("copy", ns + 20_000, ns + 30_000, "Memcpy HtoD", first + 1, size=4096, **place),
        line("call", ns + 16_000, ns + 35_000, f"{vendor}DeviceSynchronize", first + 2, **place),
    ]
    return "".join(lines)


@pytest.fixture(scope="module", autouse=True)
def built():
    subprocess.run(["cmake", "--build", BUILD, "--target", "tsan_programs"], check=True)


@pytest.fixture(params=[[], ["-u", "GPUWHY_SESSION"]], ids=["collected", "own-file"])
def sanitized(request):
    Path("hip.script").write_text(launch_copy_and_wait("hip"))
    rounds = (launch_copy_and_wait("cuda", index, thread=1 + index % 16) for index in range(3200))
    Path("cuda.script").write_text("".join(rounds))

    def run(command, options=()):
        prefix = FIXED_ADDRESSES if shell(*FIXED_ADDRESSES, "true").returncode == 0 else []
        words = [TREE / "bin/gpuwhy", "run", "-q", *options, "--", "env", *request.param, *command]
        return shell(*prefix, *words, env=ENVIRONMENT)

    return run


@pytest.mark.parametrize("command, options, sources", SCENARIOS.values(), ids=SCENARIOS)
def test_no_race(sanitized, command, options, sources):
    result = sanitized(command, options)
    assert result.returncode == 0 and "ThreadSanitizer" not in result.stderr, result.stderr
    assert set(sources.split()) <= set(report()["run"]["sources"])


def test_a_planted_race_is_found_in_the_agent(sanitized):
    result = sanitized([CROWD, "planted-race"])
    assert result.returncode == RACE_FOUND and "data race" in result.stderr
    # Only instrumented functions are callers in the sanitizer's stacks.
    assert "agent/api/entry.cpp" in result.stderr and "planted_race" in result.stderr
