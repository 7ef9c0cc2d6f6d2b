"""What cases.cu does is what the report says. Counts are exact; times allow for a little disturbance."""

import signal

import pytest
from support import by_name, calls, open_work, shell, total_calls, warned

US = 1000
MS = 1000 * US
MIB = 1 << 20
# AMD's runtime has kernels of its own. Those that copy or fill are reported as copies and fills.
RUNTIME_KERNEL = "__amd_rocclr_"


def own_kernels(data):
    return [row for row in data["kernels"] if not row["name"].startswith(RUNTIME_KERNEL)]


def rows_with(rows, text):
    return [row for row in rows if text in row["name"]]


def assert_whole(data, kernels):
    assert calls(own_kernels(data)) == kernels
    assert (data["warnings"], data["overhead"]["dropped"], open_work(data)) == ([], 0, [])


def assert_lasts(data, kernel, ns):
    """Another process can only lengthen a run, so the shortest is judged."""
    assert 0.98 * ns - 5 * US <= by_name(data["kernels"])[kernel]["min_ns"] <= 1.02 * ns + 50 * US


def assert_moved(gpu, data, direction, count, size):
    row = by_name(data["copies"], "direction")[direction]
    if gpu.is_amd:  # its tracer sees the pieces of a staged copy, and the runtime's own small copies
        assert row["calls"] >= count and size <= row["bytes"] < size + MIB
    else:
        assert (row["calls"], row["bytes"]) == (count, size)


def test_counts_and_durations(gpu):
    data = gpu.run("kernels")
    assert_whole(data, {"alpha": 100, "bravo": 10})
    assert_lasts(data, "alpha", 200 * US)
    assert_lasts(data, "bravo", 5 * MS)
    assert total_calls(rows_with(data["api"], "LaunchKernel")) == 110
    assert gpu.vendor in data["run"]["sources"]


def test_the_device_is_the_one_that_the_runtime_names(gpu):
    data = gpu.run("kernels")
    (traced,) = data["ranks"][0]["gpus"]
    device = data["devices"][traced["device"]]
    assert device["pci"] == gpu.addresses[0] and device["name"]
    assert device["uuid"] or gpu.is_amd  # its tracer has none before ROCm 6.4


def test_without_a_collector(gpu):
    data = gpu.record("env", "-u", "GPUWHY_SESSION", gpu.cases, "kernels")
    assert_whole(data, {"alpha": 100, "bravo": 10})


def test_more_calls_on_request(gpu):
    usual, more = gpu.run("kernels"), gpu.run("kernels", options=["--trace", "all-calls"])
    assert_whole(more, {"alpha": 100, "bravo": 10})
    assert f"{gpu.vendor}GetLastError" not in calls(usual["api"])
    assert set(calls(usual["api"])) < set(calls(more["api"]))


def test_name_and_shape(gpu):
    data = gpu.run("shape")
    (kernel,) = own_kernels(data)
    assert kernel["name"] == "void shapes::shaped<float>(float*)"
    assert (kernel["grid"], kernel["block"]) == ([5, 3, 2], [32, 4, 2])
    # The runtime tells what the code uses. Tracers tell what was allotted, AMD's in units that vary by chip.
    used = int(data["stdout"])
    assert (1 if gpu.is_amd else used) <= kernel["registers"] <= used + 24
    assert 3072 <= kernel["shared_bytes"] <= 4096


def test_a_flood_of_launches(gpu):
    assert_whole(gpu.run("flood"), {"alpha": 200_000})


def test_waits_are_charged_to_their_kernels(gpu):
    """This holds only if the device's times are on the host's clock."""
    data = gpu.run("waits")
    assert_whole(data, dict.fromkeys(("alpha", "bravo", "charlie", "delta"), 125))
    wait = by_name(data["waits"])[f"{gpu.vendor}DeviceSynchronize"]
    assert wait["calls"] == 500
    for kernel in own_kernels(data):
        assert 0.8 * kernel["total_ns"] <= by_name(wait["on"])[kernel["name"]]["ns"] <= kernel["total_ns"]


@pytest.mark.parametrize("kind", ["h2d", "h2d-pinned", "d2h", "d2h-pinned", "d2d"])
def test_copies(gpu, kind):
    data = gpu.run("copies", kind)
    assert_whole(data, {})
    assert_moved(gpu, data, kind[:3], 5, 40 * MIB)
    assert total_calls(rows_with(data["api"], "Memcpy")) == 5


def test_fills(gpu):
    data = gpu.run("fills")
    assert_whole(data, {})
    assert_moved(gpu, data, "fill", 2, 12 * MIB)


def test_tracing_lets_streams_overlap(gpu):
    data = gpu.run("streams")
    assert_whole(data, {"alpha": 12})
    assert data["ranks"][0]["gpus"][0]["compute_ns"] < 0.8 * by_name(data["kernels"])["alpha"]["total_ns"]
    assert calls(data["waits"])[f"{gpu.vendor}StreamSynchronize"] == 3


def test_a_wait_for_an_event(gpu):
    data = gpu.run("events")
    assert_whole(data, {"alpha": 5, "bravo": 5})
    wait = by_name(data["waits"])[f"{gpu.vendor}EventSynchronize"]
    assert wait["calls"] == 5 and {"alpha", "bravo"} <= set(by_name(wait["on"]))


def test_threads(gpu):
    data = gpu.run("threads")
    assert_whole(data, {"alpha": 3200})
    assert total_calls(rows_with(data["api"], "LaunchKernel")) == 3200


def test_a_graph_counts_when_it_runs_and_not_when_it_is_captured(gpu):
    data = gpu.run("graph")
    assert_whole(data, {"alpha": 40, "bravo": 20})
    assert_lasts(data, "bravo", MS)
    assert calls(data["api"])[f"{gpu.vendor}GraphLaunch"] == 20


def test_a_kernel_from_a_module(gpu):
    data = gpu.run("module", gpu.module)
    assert_whole(data, {"from_module": 30})
    assert_lasts(data, "from_module", MS)
    (kernel,) = own_kernels(data)
    assert (kernel["grid"], kernel["block"]) == ([4, 1, 1], [64, 1, 1])
    launch, load = (
        ("hipModuleLaunchKernel", "hipModuleLoad") if gpu.is_amd else ("cuLaunchKernel", "cuModuleLoad")
    )
    assert (calls(data["api"])[launch], calls(data["api"])[load]) == (30, 1)


def test_allocations(gpu):
    api = by_name(gpu.run("allocations")["api"])
    on_device, pinned = api[f"{gpu.vendor}Malloc"], api["hipHostMalloc" if gpu.is_amd else "cudaHostAlloc"]
    assert (on_device["calls"], on_device["bytes"], api[f"{gpu.vendor}Free"]["calls"]) == (3, 7 * MIB, 3)
    assert (pinned["calls"], pinned["bytes"]) == (1, 3 * MIB)


def test_a_refused_launch_is_a_failed_call_and_no_work(gpu):
    data = gpu.run("refused-launch")
    assert (calls(own_kernels(data)), open_work(data)) == ({"alpha": 1}, [])
    assert [(row["calls"], row["failed"]) for row in rows_with(data["api"], "LaunchKernel")] == [(2, 1)]


def test_managed_memory(gpu):
    data = gpu.run("managed", options=["--trace", "unified-memory"])
    assert calls(own_kernels(data)) == {"increment": 1}
    assert by_name(data["api"])[f"{gpu.vendor}MallocManaged"]["bytes"] == 32 * MIB
    if gpu.is_amd:
        return
    if warned(data, "unified"):
        pytest.skip(" ".join(data["warnings"]))  # NVIDIA's tracer cannot count faults on all systems
    assert sum(row["count"] for row in rows_with(data["counts"], "fault")) > 0


def test_two_devices(gpu):
    data = gpu.run("two-devices")
    assert_whole(data, {"alpha": 40})
    busy = {data["devices"][row["device"]]["pci"]: row["compute_ns"] for row in data["ranks"][0]["gpus"]}
    assert busy[gpu.addresses[0]] >= 49 * MS and busy[gpu.addresses[1]] >= 147 * MS
    assert busy[gpu.addresses[0]] < busy[gpu.addresses[1]]
    # Without access to each other's memory, the runtime may go by way of the host.
    assert sum(row["bytes"] or 0 for row in data["copies"]) >= 8 * MIB


each_marker_library = pytest.mark.parametrize(
    "gpu, markers",
    [("cuda", "nvtx"), ("hip", "libroctx64.so"), ("hip", "librocprofiler-sdk-roctx.so")],
    indirect=["gpu"],
)


@each_marker_library
def test_work_belongs_to_the_regions_of_its_launch(gpu, markers):
    data = gpu.run("regions", markers)
    assert_whole(data, {"alpha": 6, "bravo": 8, "charlie": 4, "delta": 6})
    kernels, regions = by_name(data["kernels"]), by_name(data["regions"])
    # The shortest run of each came before the regions.
    bravo, charlie = (kernels[name]["total_ns"] - kernels[name]["min_ns"] for name in ("bravo", "charlie"))
    assert (regions["outer"]["gpu_ns"], regions["inner"]["gpu_ns"]) == (bravo + charlie, charlie)
    assert (calls(data["regions"]), calls(data["marks"])) == ({"outer": 1, "inner": 1}, {"between": 1})


@each_marker_library
def test_only_a_region(gpu, markers):
    assert_whole(gpu.run("regions", markers, options=["--region", "outer"]), {"bravo": 7, "charlie": 3})


@pytest.mark.parametrize("ending", ["_exit", "exit"])
def test_a_forked_child_neither_repeats_nor_loses_the_parents_work(gpu, ending):
    if shell(gpu.cases, "fork", ending).returncode != 0:
        pytest.skip("this runtime does not survive that even without gpuwhy")
    assert_whole(gpu.run("fork", ending), {"alpha": 10, "bravo": 10})


def test_a_kill_during_an_endless_kernel(gpu):
    data = gpu.run("killed", status=-signal.SIGKILL)
    assert calls(own_kernels(data)) == {"alpha": 10}
    assert set(open_work(data)) == {("work", "endless"), ("call", f"{gpu.vendor}DeviceSynchronize")}
    assert "endless" in by_name(data["findings"], "id")["unfinished-work"]["title"]


def test_an_exit_without_any_wait(gpu):
    assert_whole(gpu.run("never-waits"), {"alpha": 20})


def test_a_kernel_that_still_runs_at_the_exit_gets_no_invented_time(gpu):
    data = gpu.run("leaves-work-running")
    assert calls(data["kernels"])["alpha"] == 10
    if "bravo" in calls(data["kernels"]):  # the runtime waited for it
        assert_lasts(data, "bravo", 2000 * MS)
    else:
        assert ("work", "bravo") in open_work(data) or data["warnings"]


def test_a_device_reset(gpu):
    assert_whole(gpu.run("reset"), {"alpha": 10, "bravo": 10})
