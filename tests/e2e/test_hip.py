"""The AMD back end, on stand-ins for ROCm's libraries that a Python program loads late and privately."""

import gzip
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from replay import assert_same_report, line, real_trace, write_script
from support import (
    AGENT,
    BUILD,
    GPUWHY,
    by_name,
    calls,
    eventually,
    gpuwhy,
    open_work,
    record,
    report,
    shell,
    succeeded,
    warned,
)

STAND_INS = BUILD / "tests/lib/rocm"
SDK = "librocprofiler-sdk.so"
ROCM_6_2, ROCM_6_4, ROCM_7, ROCM_7_13 = "400", "600", "10000", "10300"
US = 1000
PRELUDE = """
import ctypes, os, sys
def load(name, mode=ctypes.RTLD_LOCAL): return ctypes.CDLL(os.path.abspath("rocm/lib" + name + ".so"), mode)
def play(script="script"): load("amdhip64").fake_hip_play(script.encode())
def sdks(): return {row.split()[-1] for row in open("/proc/self/maps") if "librocprofiler-sdk.so" in row}
def variables(): return os.popen("env | grep ^ROCP | sort").read().split()
"""

both_generations = pytest.mark.parametrize("version", [ROCM_6_2, ROCM_7])


@pytest.fixture(autouse=True)
def rocm(clean_slate, monkeypatch):
    for name in [
        name for name in os.environ if name.startswith(("ROCP", "HSA_")) or name.endswith("_VISIBLE_DEVICES")
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ROCPROFILER_KFD_TOPOLOGY", "stand-in")
    shutil.copytree(STAND_INS, "rocm")
    script(*launch(1, "saxpy"), call(2, "hipDeviceSynchronize"))
    return Path("rocm").resolve()


def script(*lines, name="script"):
    Path(name).write_text("".join(lines))


def call(step, name, kind="call", **more):
    """Each step has 100 microseconds to itself, and is its own correlation."""
    return line(kind, step * 100 * US, more.pop("end", (step * 100 + 5) * US), name, step, **more)


def work(step, name, kind="kernel", **more):
    start = more.pop("start", (step * 100 + 10) * US)
    return line(kind, start, more.pop("end", start + 40 * US), name, step, **more)


def launch(step, kernel, **more):
    return call(step, "hipLaunchKernel"), work(step, kernel, **more)


def program(body="play()"):
    return sys.executable, "-S", "-c", PRELUDE + dedent(body)


def run(body="play()", version=ROCM_7, trace="hip,roctx,nccl", options=(), env=None, **more):
    return record(
        *program(body),
        options=("--trace", trace, *options),
        env={"FAKE_ROCM_SDK": version, **(env or {})},
        **more,
    )


def copies(data):
    return {row["direction"]: (row["calls"], row["bytes"]) for row in data["copies"]}


def with_sizes(trace):
    """The SDK always tells the size of a copy, and a call that of its fill; PyTorch left some out."""
    content = json.load(gzip.open(trace))
    events = content["traceEvents"]
    called = {event["args"].get("correlation") for event in events if event.get("cat") == "cuda_runtime"}
    for event in events:
        if (
            event.get("cat") == "gpu_memcpy"
            or event.get("cat") == "gpu_memset"
            and event["args"]["correlation"] in called
        ):
            event["args"].setdefault("bytes", 4096)
    with gzip.open("trace.json.gz", "wt", compresslevel=1) as file:
        file.write(json.dumps(content))
    return "trace.json.gz"


@pytest.mark.parametrize(
    "folder", ["mi300x-bert-small", "mi300x-qwen-0.5b", "mi300x-resnet-rccl-rank0-of-8", "amd-vllm-hip-graph"]
)
def test_a_replayed_trace_gives_the_report_of_its_import(folder):
    trace = with_sizes(real_trace(folder))
    write_script(trace, "script")
    imported = report(trace)
    for version in (ROCM_6_2, ROCM_7):
        assert_same_report(run(version=version, trace="hip,all-calls"), imported)


@both_generations
def test_waits_are_charged_to_the_stencil_kernels(version):
    durations = {"stencil_x": 60, "stencil_y": 45, "stencil_z": 30, "stencil_halo": 15}
    lines = []
    for step in range(500):
        now, busy_until = step * 200 * US, (step * 200 + 20) * US
        for place, (name, duration) in enumerate(durations.items()):
            number = step * 5 + place + 1
            lines.append(
                line("call", now + place * 4 * US, now + (place * 4 + 3) * US, "hipLaunchKernel", number)
            )
            lines.append(line("kernel", busy_until, busy_until + duration * US, name, number))
            busy_until += duration * US
        lines.append(line("call", now + 20 * US, busy_until + 2 * US, "hipDeviceSynchronize", step * 5 + 5))
    script(*lines)
    data = run(version=version)
    (wait,) = data["waits"]
    assert (wait["name"], wait["calls"], wait["unexplained_ns"]) == (
        "hipDeviceSynchronize",
        500,
        500 * 2 * US,
    )
    assert {row["name"]: row["ns"] for row in wait["on"]} == {
        name: 500 * us * US for name, us in durations.items()
    }
    assert data["warnings"] == [] and set(data["run"]["sources"]) - {"stacks"} == {"hip"}


@both_generations
def test_kernels_copies_fills_and_calls(version):
    script(
        *launch(1, "_Z5scalePdi", grid=(40, 2, 1), block=(64, 4, 1), registers=96, shared=2048),
        call(2, "hipMemcpy", size=3 << 20),
        *(work(2, "HtoD", "copy", size=1 << 20, start=(210 + piece) * US) for piece in range(3)),
        call(3, "hipMemcpyAsync"),
        work(3, "DtoH", "copy", size=8, stream=2),  # small, so it runs as a kernel
        call(4, "hipMemcpyAsync"),
        work(4, "DtoH", "dma", size=5000),
        call(5, "hipMemcpyAsync"),
        work(5, "DtoD", "copy", size=7000),
        call(6, "hipMemcpyAsync"),
        work(6, "PtoP", "copy", size=9000),
        call(7, "hipMemsetAsync", size=1001),
        work(7, "head", "fill"),
        work(7, "tail", "fill"),
        call(8, "hipMalloc", size=1 << 30),
        call(9, "hipMalloc", "failure", size=1 << 50),
        call(10, "hipModuleLoad"),
        call(11, "hipGetDevicePropertiesR0600"),
        call(12, "hipSetDevice"),
    )
    data = run(version=version)
    (kernel,) = data["kernels"]
    shape = [kernel[key] for key in ("name", "total_ns", "grid", "block", "registers", "shared_bytes")]
    assert shape == ["scale(double*, int)", 40 * US, [40, 2, 1], [64, 4, 1], 96, 2048]
    assert copies(data) == {
        "h2d": (3, 3 << 20),
        "d2h": (2, 5008),
        "d2d": (1, 7000),
        "p2p": (1, 9000),
        "fill": (2, 1001),
    }
    listed = {
        "hipLaunchKernel": 1,
        "hipMemcpy": 1,
        "hipMemcpyAsync": 4,
        "hipMemsetAsync": 1,
        "hipMalloc": 2,
        "hipModuleLoad": 1,
    }
    assert calls(data["api"]) == listed
    allocations = by_name(data["api"])["hipMalloc"]
    assert (allocations["bytes"], allocations["failed"]) == (1 << 30, 1)
    assert open_work(data) == []
    everything = run(version=version, trace="hip,all-calls")
    assert calls(everything["api"]) == {**listed, "hipGetDevicePropertiesR0600": 1, "hipSetDevice": 1}


def test_a_rectangular_copy_has_no_direction_unless_its_call_tells_it():
    script(call(1, "hipMemcpyAsync"), work(1, "default", "dma", size=5000))
    assert copies(run()) == {"unknown": (1, 5000)}
    script(call(1, "", "hsa"), work(1, "DtoD", "dma", size=5000))
    assert copies(run()) == {"d2d": (1, 5000)}


def test_a_grid_is_counted_in_blocks_of_any_size():
    script(*launch(1, "odd", grid=(7, 5, 3), block=(96, 3, 2)))
    assert run()["kernels"][0]["grid"] == [7, 5, 3]


def test_a_global_destructor_can_copy_after_the_sdk_has_finished():
    script(call(1, "hipMemcpy"), work(1, "DtoH", "copy", size=4096), name="late")
    data = run(
        """
        libc = ctypes.CDLL(None)
        libc.strdup.restype = ctypes.c_void_p
        libc["__cxa_atexit"](load("amdhip64").fake_hip_play, ctypes.c_void_p(libc.strdup(b"late")), None)
        play()
        """
    )
    assert calls(data["kernels"]) == {"saxpy": 1} and data["warnings"] == []


def test_a_record_in_the_sdks_other_buffer_is_fetched_at_exit():
    assert calls(run(env={"FAKE_ROCM_RACE": "1"})["kernels"]) == {"saxpy": 1}


@pytest.mark.parametrize("version", [ROCM_6_2, ROCM_7_13])
def test_an_sdk_that_runs_only_for_us_leaves_no_variables(version):
    body = "play(); os.system('env | grep -e ^ROCP -e ^HSA_ -e ^GLOG_ | sort')"
    env = {"FAKE_ROCM_SDK": version, "GLOG_minloglevel": "3"}
    data = run(body, env=env)
    assert data["stdout"] == succeeded(shell(*program(body), env=env)).stdout
    assert calls(data["kernels"]) == {"saxpy": 1}


def test_a_captured_launch_runs_only_with_its_graph():
    script(
        call(1, "hipStreamBeginCapture", stream=1),
        call(2, "hipLaunchKernel", stream=1),
        call(3, "hipStreamEndCapture", stream=1),
        call(4, "hipGraphLaunch", graph=1),
        work(4, "first", stream=2),
        work(4, "second", stream=2, start=450 * US),
    )
    data = run()
    assert calls(data["kernels"]) == {"first": 1, "second": 1}
    assert open_work(data) == [] and data["warnings"] == []


@pytest.mark.parametrize("wait", ["hipStreamSynchronize", "hipEventSynchronize"])
def test_a_wait_is_charged_to_its_own_stream(wait):
    script(
        *launch(1, "awaited", stream=1, start=400 * US, end=480 * US),
        *launch(2, "beside", stream=2, start=400 * US, end=470 * US),
        call(3, "hipEventRecord", stream=1),
        call(4, wait, stream=1, end=490 * US),
    )
    assert run()["waits"][0]["on"] == [{"name": "awaited", "ns": 80 * US}]


@pytest.mark.parametrize(
    ("version", "uuid"),
    [(ROCM_6_2, None), (ROCM_6_4, "GPU-0123456789abcd03"), (ROCM_7, "GPU-0123456789abcd03")],
)
def test_only_the_gpus_with_work_are_devices(version, uuid):
    script(*launch(1, "saxpy", device=3))
    (device,) = run(version=version)["devices"]
    assert [device[key] for key in ("vendor", "name", "pci", "uuid")] == [
        "AMD",
        "AMD Instinct MI300X",
        "0001:c4:00.0",
        uuid,
    ]


@pytest.mark.parametrize(
    ("variables", "ordinal"),
    [
        ({}, 3),
        ({"ROCR_VISIBLE_DEVICES": "1,3,2"}, 1),
        ({"ROCR_VISIBLE_DEVICES": "1,3,2", "HIP_VISIBLE_DEVICES": "0,2,1", "CUDA_VISIBLE_DEVICES": "1"}, 2),
        ({"CUDA_VISIBLE_DEVICES": "GPU-0123456789abcd03,0"}, 0),
    ],
)
def test_a_device_wait_settles_the_gpu_that_hip_numbers_so(variables, ordinal):
    # The kernel's record never comes, so only the wait can tell that it is over.
    script(
        call(1, "hipSetDevice", device=ordinal),
        *launch(2, "saxpy", device=3, end=-1),
        call(3, "hipDeviceSynchronize"),
    )
    assert open_work(run("play(); os._exit(0)", env=variables)) == []
    script(
        call(1, "hipSetDevice", device=ordinal + 1),
        *launch(2, "saxpy", device=3, end=-1),
        call(3, "hipDeviceSynchronize"),
    )
    assert open_work(run("play(); os._exit(0)", env=variables)) == [("work", "saxpy")]


@both_generations
def test_regions_label_and_select_work_that_is_dispatched_through_hsa(version):
    script(
        call(1, "", "hsa"),
        work(1, "__omp_offloading_l12"),
        call(2, "", "hsa"),
        work(2, "HtoD", "copy", size=4096),
    )
    body = """
        roctx, hsa_play = ctypes.CDLL(None), lambda: load("amdhip64").fake_hsa_play(b"script")
        hsa_play()
        roctx.roctxRangePushA(b"solve"); hsa_play(); roctx.roctxRangePop()
    """
    data = run(body, version)
    assert calls(data["kernels"]) == {"__omp_offloading_l12": 2} and copies(data) == {"h2d": (2, 8192)}
    assert calls(data["api"]) == {"HSA dispatch": 2, "HSA copy": 2}
    assert by_name(data["regions"])["solve"]["gpu_ns"] == 80 * US
    selected = run(body, version, options=("--region", "solve"))
    assert calls(selected["kernels"]) == {"__omp_offloading_l12": 1} and copies(selected) == {
        "h2d": (1, 4096)
    }


@both_generations
@pytest.mark.parametrize("found_in", ["library", "None"], ids=["by dlsym", "through the agent"])
def test_roctx_is_seen_once(version, found_in):
    data = run(
        f"""
        play()
        library = load("rocprofiler-sdk-roctx", ctypes.RTLD_GLOBAL)
        roctx = {found_in} or ctypes.CDLL(None)
        roctx.roctxMarkA(b"mark")
        roctx.roctxRangePushA(b"pushed"); started = roctx.roctxRangeStartA(b"started")
        play()
        roctx.roctxRangePop(); roctx.roctxRangeStop(started)
        roctx.roctxProfilerPause(0); play(); roctx.roctxProfilerResume(0)
        play()
        """,
        version,
    )
    assert calls(data["regions"]) == {"pushed": 1, "started": 1} and calls(data["marks"]) == {"mark": 1}
    assert by_name(data["regions"])["pushed"]["gpu_ns"] == 40 * US
    assert calls(data["kernels"]) == {"saxpy": 3} and open_work(data) == []


@pytest.mark.parametrize("version", [ROCM_6_2, ROCM_6_4, ROCM_7])
def test_rccl_calls_are_counted_once_with_their_bytes(version):
    for rank in "01":
        env = {"FAKE_ROCM_SDK": version, "RANK": rank, "WORLD_SIZE": "2", "GPUWHY_RUN_ID": "job"}
        ranks_program = program(f'load("rccl-user").communicate({rank})')
        succeeded(gpuwhy("run", "-q", "--trace", "hip,nccl", "--", *ranks_program, env=env))
    data = report()
    made = {"ncclCommInitRank": 2, "ncclCommSplit": 2}
    assert calls(data["api"]) == {**made, "ncclAllReduce": 6, "ncclAllToAll": 2, "ncclSend": 2}
    moved = {row["name"]: (row["ranks"], row["bytes"]) for row in data["communication"] if row["bytes"]}
    assert moved == {"ncclAllReduce": (4, 12000), "ncclAllToAll": (2, 320), "ncclSend": (4, 80)}


def test_rccl_calls_through_dlsym_reach_the_sdk():
    data = run('load("rccl").ncclAllReduce(None, None, ctypes.c_size_t(100), 7, 0, None, None)')
    assert [(row["name"], row["bytes"]) for row in data["communication"]] == [("ncclAllReduce", 400)]


@pytest.mark.parametrize("version", [ROCM_6_2, ROCM_6_4, ROCM_7])
def test_unified_memory_is_opt_in(version):
    paging = [
        work(3, "HtoD", "migration", size=2 << 20),
        work(4, "DtoH", "migration", size=4096),
        work(5, "", "fault"),
        work(6, "", "fault"),
    ]
    script(*launch(1, "saxpy"), *paging)
    data = run(version=version, trace="hip,unified-memory")
    assert copies(data) == {"h2d": (1, 2 << 20), "d2h": (1, 4096)}
    assert {row["total_ns"] for row in data["copies"]} == {40 * US}
    assert data["counts"] == [{"name": "GPU page faults", "count": 2}]
    assert run(version=version)["copies"] == []


@both_generations
def test_lost_and_untimed_records_are_counted(version):
    script(
        *(row for step in range(1, 251) for row in launch(step, "timed")),
        *launch(251, "untimed", start=-1, end=0),
        work(252, "", "drop", size=7),
        work(253, "", "cut-short"),
    )
    data = run(version=version)
    assert calls(data["kernels"]) == {"timed": 250}
    assert data["overhead"]["dropped"] == 8 and len(data["warnings"]) == 2 and open_work(data) == []


@both_generations
def test_a_kernel_that_never_ends_is_named(version, start, monkeypatch):
    monkeypatch.setenv("FAKE_ROCM_SDK", version)
    script(
        *launch(1, "finished"),
        *launch(2, "_Z4spinv", end=-1),
        *launch(3, "behind", end=-1),
        call(4, "hipDeviceSynchronize", end=-1),
    )
    running = start(*program(), options=("--trace", "hip"))

    def shows_the_hang():
        result = gpuwhy("report", "--format", "json")
        data = json.loads(result.stdout) if result.returncode == 0 else {"kernels": [], "ranks": []}
        return data["kernels"] and ("call", "hipDeviceSynchronize") in open_work(data)

    eventually(shows_the_hang)
    running.send_signal(signal.SIGTERM)
    running.wait(timeout=20)
    data = report()
    assert calls(data["kernels"]) == {"finished": 1}
    stuck = by_name(data["ranks"][0]["open"])["spin()"]
    assert (stuck["count"], stuck["last_enqueued"]) == (2, "behind")


@both_generations
def test_a_child_forked_after_initialisation_repeats_nothing(version):
    data = run(
        """
        play()
        if os.fork() == 0:
            play()
            sys.exit(0)
        assert os.wait()[1] == 0
        play()
        """,
        version,
    )
    assert calls(data["kernels"]) == {"saxpy": 2} and warned(data, "forked after it had used an AMD GPU")


def test_a_child_forked_before_any_use_of_the_gpu_is_traced():
    data = run('load("torch_cpu").ensure_registered()\nplay() if os.fork() == 0 else os.wait()')
    assert calls(data["kernels"]) == {"saxpy": 1} and data["warnings"] == []


def test_a_runtime_that_is_linked_in(rocm):
    assert calls(run(env={"LD_PRELOAD": str(rocm / "libamdhip64.so")})["kernels"]) == {"saxpy": 1}


def test_the_sdk_is_that_of_the_programs_own_rocm(rocm):
    os.mkdir("system")
    shutil.copy(rocm / SDK, "system")
    env = {"LD_LIBRARY_PATH": os.path.abspath("system"), "ROCM_PATH": os.getcwd()}
    data = run("play(); print(*sdks(), *variables())", env=env)
    assert data["stdout"].split() == [str(rocm / SDK), "ROCPROFILER_KFD_TOPOLOGY=stand-in"]
    assert calls(data["kernels"]) == {"saxpy": 1}

    (rocm / SDK).unlink()
    data = run("play(); print(*sdks())", env=env)
    assert data["stdout"].split() == [] and warned(data, f"ROCm, in {rocm}/, has no {SDK}")
    named = run(env={"ROCPROFILER_REGISTER_LIBRARY": os.path.abspath(f"system/{SDK}")})
    assert calls(named["kernels"]) == {"saxpy": 1}


def test_no_sdk_is_loaded_until_the_gpu_is_used_or_without_a_driver():
    assert run('load("amdhip64"); print(*sdks())')["stdout"].split() == []
    if not os.path.exists("/dev/kfd"):
        assert run("play(); print(*sdks())", env={"ROCPROFILER_KFD_TOPOLOGY": ""})["stdout"].split() == []


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("unknown version", "is rocprofiler-sdk 2.1, and gpuwhy knows 0.4 to 1.x"),
        ("old version", "is rocprofiler-sdk 0.3"),
        ("no SDK", f"has no {SDK}"),
        ("broken SDK", "rocprofiler-sdk does not load"),
        ("refusal", "refused to trace kernels and copies (ROCPROFILER_STATUS_ERROR)"),
        ("register disabled", "unset ROCPROFILER_REGISTER_ENABLED"),
        ("not wanted", None),
    ],
)
def test_without_tracing_the_programs_older_tools_still_load(rocm, setting, cause):
    env = {"HSA_TOOLS_LIB": str(rocm / "libother-tool.so")}
    env |= {
        "refusal": {"FAKE_ROCM_REFUSE": "MEMORY_COPY"},
        "register disabled": {"ROCPROFILER_REGISTER_ENABLED": "0"},
    }.get(setting, {})
    if setting == "no SDK":
        (rocm / SDK).unlink()
    if setting == "broken SDK":
        (rocm / SDK).write_text("not a library")
    version = {"unknown version": "20100", "old version": "300"}.get(setting, ROCM_7)
    data = run(version=version, trace="hip" if cause else "roctx", env=env)
    assert data["stdout"] == "other tool: started by HSA\n" and data["kernels"] == []
    assert cause is None or warned(data, cause)


def test_older_tools_load_beside_ours_but_rocprof_keeps_the_queues(rocm):
    data = run(env={"HSA_TOOLS_LIB": str(rocm / "libother-tool.so")})
    assert data["stdout"] == "other tool: started by HSA\n" and calls(data["kernels"]) == {"saxpy": 1}
    rocprof = shutil.copy(rocm / "libother-tool.so", rocm / "librocprofiler64.so")
    data = run(env={"HSA_TOOLS_LIB": str(rocprof)})
    assert data["stdout"] == "other tool: started by HSA\n" and warned(
        data, "run the program without rocprof"
    )


@both_generations
@pytest.mark.parametrize(
    "other_tool",
    [
        'load("amdhip64"); load("torch_cpu").ensure_registered()',
        'load("amdhip64"); load("torch_cpu", ctypes.RTLD_GLOBAL)',
        'load("other-tool", ctypes.RTLD_GLOBAL)',
        'os.environ["ROCP_TOOL_LIBRARIES"] = os.path.abspath("rocm/libother-tool.so")',
    ],
    ids=["forced", "loaded after HIP", "loaded before HIP", "named"],
)
def test_another_tool_shares_the_sdk(version, other_tool):
    body = f"{other_tool}; play(); print(*sdks(), *variables())"
    data = run(body, version)
    assert data["stdout"].startswith("other tool: started by the SDK\n")
    assert data["stdout"] == succeeded(shell(*program(body), env={"FAKE_ROCM_SDK": version})).stdout
    assert calls(data["kernels"]) == {"saxpy": 1} and data["warnings"] == []


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="needs a machine without AMD's driver")
def test_without_a_driver_we_stay_out_of_the_programs_own_sdk():
    data = run(
        'load("torch_cpu").ensure_registered(); play()', ROCM_6_2, env={"ROCPROFILER_KFD_TOPOLOGY": ""}
    )
    assert data["stdout"] == "other tool: started by the SDK\n" and data["kernels"] == []


def test_an_sdk_that_openmp_starts_takes_us():
    data = run(
        'load("rocprofiler-sdk", ctypes.RTLD_GLOBAL); ctypes.CDLL(None).ompt_start_tool(0, b""); play()'
    )
    assert calls(data["kernels"]) == {"saxpy": 1} and data["warnings"] == []


def test_a_tool_that_locked_the_sdk_first_is_blamed():
    data = run(
        """
        load("rocprofiler-sdk").rocprofiler_force_configure(load("other-tool").rocprofiler_configure)
        play()
        """
    )
    assert data["stdout"] == "other tool: started by the SDK\n" and warned(
        data, "another profiler started rocprofiler-sdk first"
    )


def test_a_tool_that_comes_too_late_is_told_of():
    data = run('play(); load("torch_cpu").force_configure()')
    assert calls(data["kernels"]) == {"saxpy": 1} and warned(data, "came too late for rocprofiler-sdk")


def test_without_a_collector_the_last_records_are_kept():
    data = record("env", "-u", "GPUWHY_SESSION", *program(), options=("--trace", "hip"))
    assert calls(data["kernels"]) == {"saxpy": 1} and open_work(data) == []


def test_a_tool_library_that_is_out_of_reach_is_never_named():
    os.makedirs("copy/bin")
    os.makedirs("copy/lib/gpuwhy")
    shutil.copy(GPUWHY, "copy/bin")
    shutil.copy(AGENT, "copy/lib/gpuwhy")
    succeeded(shell("copy/bin/gpuwhy", "run", "--trace", "hip", "--", *program()))
    assert warned(report(), "gpuwhy's tool library does not load")
