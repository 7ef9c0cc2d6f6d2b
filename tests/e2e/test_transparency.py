"""The program cannot tell that it runs under gpuwhy."""

import glob
import os
import pty
import signal
import sys
import time
from pathlib import Path

import pytest
from support import GPUWHY, RANGES, calls, eventually, gpuwhy, record, report, shell, succeeded

# Prints how many signals it has taken whenever it is asked. Its threadless sigtimedwait misses none.
COUNTER = """
import os, select, signal, sys
watched = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
if "own-group" in sys.argv:
    os.setpgid(0, 0)
print(os.getpid(), flush=True)
count = 0
while not select.select([0], [], [], 0)[0]:
    count += signal.sigtimedwait(watched, 0.005) is not None
print("count", count)
"""


def children_of(pid):
    return [int(child) for child in shell("pgrep", "-P", pid).stdout.split()]


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_streams_and_status_are_the_programs():
    result = gpuwhy("run", "-q", "--", "sh", "-c", "cat; echo trouble >&2; exit 7", input="hello\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "hello\n", "trouble\n")
    run = report()["run"]
    assert (run["status"], run["exit_code"], run["signal"]) == ("exited", 7, None)


def test_the_verdict_goes_to_stderr():
    result = succeeded(gpuwhy("run", "echo", "only this"))
    assert result.stdout == "only this\n"
    assert "exited with status 0" in result.stderr and "gpuwhy report gpuwhy-runs/" in result.stderr


@pytest.mark.parametrize("separator", [["--"], []])
def test_arguments_arrive_untouched(separator):
    words = ["[a,b]", "--", "-o", "", "two words", "--help", "$(x)"]
    result = gpuwhy("run", "-q", "-o", "out", *separator, "printf", "<%s>", *words)
    assert result.stdout == "".join(f"<{word}>" for word in words)
    assert report("out")["run"]["arguments"][2:] == words


def test_a_signal_that_ends_the_program_ends_gpuwhy():
    run = record("sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)["run"]
    assert (run["status"], run["exit_code"], run["signal"]) == ("signaled", None, signal.SIGTERM)


def test_a_command_that_cannot_start_exits_as_in_a_shell():
    missing = gpuwhy("run", "--", "./no-such-program")
    assert missing.returncode == 127 and "cannot run ./no-such-program: No such file" in missing.stderr
    Path("plain").write_text("")
    assert gpuwhy("run", "--", "./plain").returncode == 126
    assert os.listdir("gpuwhy-runs") == []


def test_no_descriptor_mask_or_limit_leaks_in():
    show = [
        "sh",
        "-c",
        "ls /proc/self/fd; exec grep -E 'Sig(Blk|Ign)|open files' /proc/self/status /proc/self/limits",
    ]
    setting = ["sh", "-c", 'trap "" HUP CHLD; ulimit -Sn 200; exec "$@"', "sh"]
    assert (
        shell(*setting, GPUWHY, "run", "-q", "--", *show).stdout == succeeded(shell(*setting, *show)).stdout
    )


def test_closed_streams_stay_closed():
    script = 'exec "$@" <&- 2>&-'
    result = shell("sh", "-c", script, "sh", GPUWHY, "run", "--", "sh", "-c", "ls /proc/$$/fd; exit 3")
    assert (result.returncode, result.stdout.split()) == (3, ["1"])
    assert report()["warnings"] == []


def test_a_reader_sees_the_end_of_output_when_the_program_closes_it(start):
    process = start("sh", "-c", "exec >&-; read line")
    assert process.stdout.read() == ""
    assert process.poll() is None


def test_the_users_own_hooks_are_kept():
    own = {
        "LD_PRELOAD": "libm.so.6",
        "OPENCL_LAYERS": "/their/layer.so",
        "NVTX_INJECTION64_PATH": "/their/tool.so",
    }
    result = gpuwhy(
        "run", "-q", "--", "printenv", *own, env={**own, "ASAN_OPTIONS": "verify_asan_link_order=0"}
    )
    preload, layers, nvtx = result.stdout.splitlines()
    assert (
        preload.endswith(":libm.so.6") and layers.startswith("/their/layer.so:") and nvtx == "/their/tool.so"
    )
    assert "NVTX is not traced" in result.stderr


def test_a_program_built_with_asan_still_starts():
    succeeded(
        shell("cc", "-fsanitize=address", "-x", "c", "-", "-o", "app", input="int main(void) { return 5; }")
    )
    result = gpuwhy("run", "-q", "--", "./app")
    assert (result.returncode, result.stderr) == (5, "")


def test_no_secret_is_recorded_and_nothing_is_left_behind():
    data = record(
        "sh", "-c", f'echo "$GPUWHY_SESSION"; env -u GPUWHY_SESSION {RANGES} range:a', env={"TOKEN": "s3cr3t"}
    )
    assert calls(data["regions"]) == {"a": 1}
    assert not any(b"s3cr3t" in Path(file).read_bytes() for file in glob.glob("gpuwhy-runs/*/*"))
    assert data["stdout"].startswith("/dev/shm/") and not os.path.exists(data["stdout"].strip())


def to_gpuwhy_alone(process, number):
    os.kill(process.pid, number)


def to_the_process_group(process, number):
    os.killpg(process.pid, number)


def to_each_process_as_slurm_does(process, number):
    for pid in [process.pid, *children_of(process.pid)]:
        os.kill(pid, number)


@pytest.mark.parametrize("group", ["same-group", "own-group"])
@pytest.mark.parametrize("send", [to_gpuwhy_alone, to_the_process_group, to_each_process_as_slurm_does])
def test_each_signal_arrives_exactly_once(start, send, group):
    process = start(sys.executable, "-c", COUNTER, group, options=["-q"])
    process.stdout.readline()
    eventually(lambda: len(children_of(process.pid)) == 3)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN, signal.SIGRTMIN):
        send(process, number)
    time.sleep(0.8)
    assert process.communicate("\n")[0] == "count 5\n"
    assert process.returncode == 0


def test_a_direct_signal_after_a_group_one_is_not_swallowed(start):
    process = start(sys.executable, "-c", COUNTER)
    process.stdout.readline()
    for send in (to_the_process_group, to_gpuwhy_alone, to_the_process_group):
        send(process, signal.SIGUSR1)
        time.sleep(0.4)
    assert process.communicate("\n")[0] == "count 3\n"


def test_ctrl_c_in_a_terminal_arrives_once():
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(GPUWHY, [GPUWHY, "run", "-q", "--", sys.executable, "-c", COUNTER])
    with os.fdopen(terminal, "r+b", buffering=0) as screen:
        screen.readline()
        screen.write(b"\x03")
        time.sleep(0.6)
        screen.write(b"\n")
        screen.readline()
        assert screen.readline() == b"count 1\r\n"
        assert os.waitpid(pid, 0)[1] == 0


def test_ctrl_z_stops_the_job_and_fg_resumes_it():
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp(
            "sh", ["sh", "-mc", f"{GPUWHY} run -q -- {RANGES} say-pid await-line exit:4; read line; fg"]
        )
    with os.fdopen(terminal, "r+b", buffering=0) as screen:
        program = int(screen.readline())
        (collector,) = children_of(pid)
        screen.write(b"\x1a")
        eventually(lambda: state_of(program) == state_of(collector) == "T")
        screen.write(b"\n")
        eventually(lambda: state_of(program) != "T" and state_of(collector) != "T")
        screen.write(b"\n")
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 4


def test_a_signal_in_the_programs_first_moments_arrives_once(start):
    script = "trap 'echo got' USR1; echo ready; read line; while [ -z \"$line\" ]; do read line; done"
    processes = []
    for _ in range(10):
        processes.append(start("sh", "-c", script))
        processes[-1].stdout.readline()
        os.killpg(processes[-1].pid, signal.SIGUSR1)
    time.sleep(0.5)
    assert [process.communicate("end\n")[0] for process in processes] == ["got\n"] * 10
