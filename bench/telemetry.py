"""`devices` and `watch` on the tree of a node with eight AMD GPUs.

The tree is plain files, so the time that a real driver takes to ask its firmware is not in these figures.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from common import BUILD, GPUWHY, Row, take_turns, timed

GPUS = 8
# What the table of `devices` shows.
SMI_OPTIONS = "--showuse --showmeminfo vram --showpower --showmaxpower --showtemp --showgpuclocks --showpids"
# Both tools see the tree as /sys. This script times one within the namespaces, once it is warm.
# rocm-smi 5.2 exits with an error over the missing power of a second die, so its output is checked instead.
TIMER = """
import subprocess, sys, time
for _ in range(2):
    start = time.perf_counter()
    output = subprocess.run(sys.argv[1:], capture_output=True, text=True).stdout
    elapsed = time.perf_counter() - start
print("result", elapsed * 1000, output)
"""
READ_LOOP = """
import os, sys, time
files = [os.open(path, os.O_RDONLY) for path in sys.argv[1:]]
while True:
    tables = [os.pread(file, 4096, 0) for file in files]
    time.sleep(0.1)
"""
MOUNT = 'mount --bind "$0/sys" /sys; mount -t tmpfs locks /dev/shm; exec "$@"'


def build_tree(model: str) -> str:
    timed([sys.executable, str(BUILD.parent / "tests/amd_trees.py"), model, model])
    return model


def listing() -> Iterator[Row]:
    peers = [
        ("MI250X", "rocm-smi on PATH", shutil.which("rocm-smi")),
        ("MI300X", "rocm-smi 7.0", shutil.which(f"{BUILD}/rigs/rocm-smi-7/bin/rocm-smi")),
    ]
    for model, beside, smi in peers:
        tree = build_tree(model.lower())
        commands = [[GPUWHY, "devices", "--all"]]
        if smi:
            commands.append([sys.executable, smi, *SMI_OPTIONS.split()])
        inside = ["unshare", "-Urm", "sh", "-ec", MOUNT, tree, sys.executable, "-c", TIMER]
        ours, *theirs = take_turns(11, *(inside + command for command in commands))
        if ours[0].output.count(model) != GPUS or (theirs and f"GPU[{GPUS - 1}]" not in theirs[0][0].output):
            sys.exit("bench: a tool missed GPUs, so its figures mean nothing")
        our_ms, *their_ms = (statistics.median(run.result() for run in runs) for runs in (ours, *theirs))
        peer_ms = their_ms[0] if their_ms else None
        yield Row(f"devices, 8 x {model}", "ms", our_ms, beside, peer_ms, "1/20", lambda a, b: a <= b / 20)


def cpu_seconds(pid: int) -> float:
    return (
        sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def status_mib(pid: int, name: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{name}:")[1].split()[0]) / 1024


def steady_cost(command: Sequence[str]) -> tuple[float, float]:
    """Percent of a core over ten seconds after the start, and peak memory in MiB."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        time.sleep(1)
        cpu, start = cpu_seconds(process.pid), time.monotonic()
        time.sleep(10)
        percent = 100 * (cpu_seconds(process.pid) - cpu) / (time.monotonic() - start)
        peak = status_mib(process.pid, "VmHWM")
        process.terminate()
    return percent, peak


def sampling() -> Iterator[Row]:
    tables = [str(path) for path in Path("mi300x/sys/devices").glob("pci*/*/gpu_metrics")]
    floor = steady_cost([sys.executable, "-c", READ_LOOP, *tables])
    beside = "Python, only reading the tables"
    watch = [GPUWHY, "watch", "--sysroot", "mi300x", "-i", "100ms", "--format", "csv"]
    for metrics, command in (("", watch), (", all metrics", [*watch, "-m", "all"])):
        cpu, peak = steady_cost(command)
        what = f"watch, 8 GPUs at 10 Hz{metrics}"
        yield Row(what, "% of a core", cpu, beside, floor[0], "0.5 %", lambda a, b: a < 0.5)
        yield Row(what, "MiB", peak, beside, floor[1], "10 MiB", lambda a, b: a < 10)


def growth() -> Iterator[Row]:
    """A sample is one reading of one GPU. At the shortest interval, a million take two minutes."""
    command = [GPUWHY, "watch", "--sysroot", "mi300x", "-i", "1ms", "-m", "all", "--format", "json"]
    marks = []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        for count, line in enumerate(watch.stdout or [], 1):
            if count in (10_000, 1_000_000):
                if json.loads(line)["power_w"] is None:
                    sys.exit("bench: a sample lacks values")
                marks.append(
                    (status_mib(watch.pid, "RssAnon") * 1024, len(os.listdir(f"/proc/{watch.pid}/fd")))
                )
                if len(marks) == 2:
                    break
        watch.terminate()
    (early, files), (late, later_files) = marks
    what, beside = "watch, own memory after a million samples", "after 10,000"
    yield Row(what, "KiB", late, beside, early, "no growth", lambda a, b: a <= b and later_files == files)


def measure() -> Iterator[Row]:
    yield from listing()
    yield from sampling()
    yield from growth()


if __name__ == "__main__":
    print(*measure(), sep="\n")
