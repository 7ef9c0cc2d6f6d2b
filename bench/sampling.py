"""What stack sampling costs at its default rate: the time taken from the program, and the collector's own."""

import json
import shutil
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from common import BUILD, GPUWHY, Row, timed

ROUNDS = 3
SECONDS = 8

# The time for fixed work varies by more than 1% between runs. So this watches the clock, as deep in its stack
# as a training step is, and adds up the gaps in which it did not run. Long ones are other processes' turns.
WATCHER = """
import ctypes, sys, time
ctypes.CDLL(sys.argv[1]).gpuwhy_mark(b"start")

def layer_0():
    lost, last = 0, time.monotonic_ns()
    end = last + int(sys.argv[2]) * 10**9
    while last < end:
        now = time.monotonic_ns()
        if 1000 < now - last < 500_000:
            lost += now - last
        last = now
    print("result", lost)

for depth in range(1, 41):
    exec(f"def layer_{depth}(): layer_{depth - 1}()")
layer_40()
"""


def run_once(sources: str, command: Sequence[str]) -> tuple[float, float]:
    """The run's length, and what the collector used and the program lost, in ms."""
    shutil.rmtree("runs", ignore_errors=True)
    run = timed([GPUWHY, "run", "-q", "-o", "runs", "--trace", sources, "--", *command])
    data = json.loads(timed([GPUWHY, "report", "runs", "--format", "json"]).output)
    samples = sum(row["samples"] for row in data["samples"])
    if sources == "all" and samples < 15 * run.ms / 1000:
        sys.exit(f"bench: only {samples} samples in {run.ms:.0f} ms, so the figures mean nothing")
    lost_ns = run.result() if "result " in run.output else 0
    return run.ms, (data["overhead"]["collector_cpu_ns"] + lost_ns) / 1e6


def compare(what: str, command: Sequence[str]) -> Row:
    sampled, plain = zip(*[(run_once("all", command), run_once("no-stacks", command)) for _ in range(ROUNDS)])
    added = statistics.median(cost for _, cost in sampled) - statistics.median(cost for _, cost in plain)
    length = statistics.median(ms for ms, _ in plain)
    return Row(what, "ms", max(added, 0.01), "the run", length, "1/100", lambda a, b: a < b / 100)


def measure() -> Iterator[Row]:
    Path("watcher.py").write_text(WATCHER)
    watcher = [sys.executable, "watcher.py", str(BUILD / "lib/libgpuwhy.so"), str(SECONDS)]
    yield compare("Sampling 40 Python frames: collector's CPU and program's loss", watcher)
    heat = [str(BUILD / "bin/heat"), "--slow-host", "--steps", "20000"]
    yield compare("Sampling heat --slow-host: collector's CPU, with symbols", heat)
