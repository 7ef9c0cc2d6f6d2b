"""The heat example is healthy as it stands, and each planted fault is the top finding."""

import re

import pytest
from support import by_name, calls

# With steps this long, the gaps between queued kernels are small and those after waits are not.
GOOD_STEP_NS = range(25_000, 60_000)
size_options = {}


def cells_along_an_edge(data):
    return int(re.search(r"(\d+)\^3 cells", data["stdout"])[1])


@pytest.fixture
def heat(gpu):
    """Runs it at its default size, unless that makes a step too short or too long on this GPU."""
    if gpu.vendor not in size_options:
        data = gpu.record(gpu.heat, "--steps", "1000")
        step_ns = by_name(data["kernels"])["diffuse"]["mean_ns"]
        size = round(cells_along_an_edge(data) * (40_000 / step_ns) ** (1 / 3))
        size_options[gpu.vendor] = [] if step_ns in GOOD_STEP_NS else ["--size", size]

    def run(*faults):
        data = gpu.record(gpu.heat, *size_options[gpu.vendor], *faults)
        assert "PASS" in data["stdout"] and (data["warnings"], data["overhead"]["dropped"]) == ([], 0)
        return data

    return run


def warnings_among(findings):
    """How long a node takes to start its GPUs is not the example's doing."""
    return [found for found in findings if found["severity"] != "info" and found["id"] != "slow-startup"]


def test_healthy(gpu, heat):
    data = heat()
    assert warnings_among(data["findings"]) == []
    assert data["verdict"].startswith("Healthy") or "slow-startup" in by_name(data["findings"], "id")
    assert calls(data["kernels"])["diffuse"] == calls(data["regions"])["step"] == 40_000
    assert by_name(data["regions"])["step"]["gpu_ns"] == by_name(data["kernels"])["diffuse"]["total_ns"]
    field = 4 * (cells_along_an_edge(data) + 2) ** 3
    copies = by_name(data["copies"], "direction")
    of_the_runtime = 1 << 20 if gpu.is_amd else 0
    for direction, fields in ("h2d", 2), ("d2h", 1):
        assert 0 <= copies[direction]["bytes"] - fields * field <= of_the_runtime


@pytest.mark.parametrize(
    "fault, finding, named",
    [
        ("--sync-per-launch", "sync-bound", "DeviceSynchronize"),
        ("--copy-per-step", "copy-bound", "Copies"),
        ("--tiny-kernels", "launch-bound", "median"),
        ("--slow-host", "gpu-idle", "region 'diagnostics'"),
    ],
    ids=["sync", "copy", "tiny", "host"],
)
def test_each_planted_fault_is_the_top_finding(heat, fault, finding, named):
    data = heat(fault)
    found = warnings_among(data["findings"])
    assert [top["id"] for top in found[:1]] == [finding], data["stderr"]
    assert named in found[0]["evidence"]
