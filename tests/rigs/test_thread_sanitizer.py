"""ThreadSanitizer finds nothing in the agent. tests/tsan/CMakeLists.txt builds what runs here."""

import platform
import subprocess

import pytest
from support import BUILD, report, shell

TREE = BUILD / "tsan"
CROWD = TREE / "tests/bin/crowd"
RANGES = TREE / "tests/bin/ranges"
RACE_FOUND = 66
# Older sanitizers cannot start where addresses are as random as newer kernels make them.
FIXED_ADDRESSES = ["setarch", platform.machine(), "-R"]

# name: (command, options of `gpuwhy run`, the source that has to give events)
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
}


@pytest.fixture(scope="module", autouse=True)
def built():
    subprocess.run(["cmake", "--build", BUILD, "--target", "tsan_programs"], check=True)


@pytest.fixture(params=[[], ["-u", "GPUWHY_SESSION"]], ids=["collected", "own-file"])
def sanitized(request):
    """Only the program itself can have this agent preloaded, so nothing stands between gpuwhy and it."""

    def run(command, options=()):
        prefix = FIXED_ADDRESSES if shell(*FIXED_ADDRESSES, "true").returncode == 0 else []
        env = {"TSAN_OPTIONS": f"exitcode={RACE_FOUND} atexit_sleep_ms=0"}
        words = [TREE / "bin/gpuwhy", "run", "-q", *options, "--", "env", *request.param, *command]
        return shell(*prefix, *words, env=env)

    return run


@pytest.mark.parametrize("command, options, source", SCENARIOS.values(), ids=SCENARIOS)
def test_no_race(sanitized, command, options, source):
    result = sanitized(command, options)
    assert result.returncode == 0 and "ThreadSanitizer" not in result.stderr, result.stderr
    assert source in report()["run"]["sources"]


def test_a_planted_race_is_found_in_the_agent(sanitized):
    result = sanitized([CROWD, "planted-race"])
    assert result.returncode == RACE_FOUND and "data race" in result.stderr
    # Only instrumented functions are callers in the sanitizer's stacks.
    assert "agent/api/entry.cpp" in result.stderr and "planted_race" in result.stderr
