"""PyTorch brings its own copy of the vendor's tracer, and a profiler that wants it too."""

import functools
import os
import shutil
from pathlib import Path

import pytest
from support import by_name, calls, report, shell, total_calls, warned

# The Python that runs these tests is seldom the one that has PyTorch.
PYTHON = os.environ.get("GPUWHY_TEST_PYTHON") or shutil.which("python3")
LOOP = Path(__file__).with_name("torch_loop.py")


@functools.cache
def ask_for_runtime():
    return shell(PYTHON, LOOP, "runtime")


@pytest.fixture
def runtime():
    result = ask_for_runtime()
    if result.returncode != 0:
        last_line = result.stderr.strip().split("\n")[-1]
        pytest.skip(f"{PYTHON} (GPUWHY_TEST_PYTHON): {last_line}")
    return result.stdout.split()[-1]


def sines(data):
    return [row for row in data["kernels"] if "sin_kernel" in row["name"]]


def test_a_script(record, runtime):
    data = record(PYTHON, LOOP, "plain")
    assert runtime in data["run"]["sources"] and data["warnings"] == []
    assert total_calls(sines(data)) == 100 and calls(data["regions"])["loop"] == 1
    assert by_name(data["regions"])["loop"]["gpu_ns"] == sum(row["total_ns"] for row in sines(data))


def test_with_its_profiler_one_of_the_two_has_the_kernels_and_a_loss_is_told(record, runtime):
    ours = record(PYTHON, LOOP, "profiled")
    counts = total_calls(sines(ours)), total_calls(sines(report("torch.json")))
    assert 100 in counts
    assert counts == (100, 100) or warned(ours, "profiler")


def test_its_profiler_has_all_once_we_stand_aside(record, runtime):
    record(PYTHON, LOOP, "profiled", options=["--trace", f"no-{runtime}"])
    assert total_calls(sines(report("torch.json"))) == 100
