"""The CUDA source, on stand-ins for NVIDIA's driver and CUPTI."""

import os
import shutil
import re
import signal
from pathlib import Path

import pytest
from cuda_script import MS, NEVER, REPLAY, STAND_IN_CUPTI, UNKNOWN, US, Script
from cuda_script import assert_every_kind_arrived, every_kind_of_record
from replay import assert_same_report, real_trace, write_script
from support import BUILD, by_name, calls, eventually, gpuwhy, open_work, record, report, shell, warned


@pytest.fixture(autouse=True)
def stand_in_cupti(monkeypatch):
    monkeypatch.setenv("GPUWHY_CUPTI", str(STAND_IN_CUPTI))
    monkeypatch.delenv("CUDA_INJECTION64_PATH", raising=False)


@pytest.mark.parametrize("version", ["18", "24", "28", "130000", "130001", "130200"])
def test_every_kind_of_record(version):
    assert_every_kind_arrived(
        every_kind_of_record().record("--trace", "unified-memory", STAND_IN_CUPTI_VERSION=version)
    )


def test_an_agent_without_a_collector_gives_the_same():
    command = every_kind_of_record().command()
    assert_every_kind_arrived(
        record("env", "-u", "GPUWHY_SESSION", *command, options=["--trace", "unified-memory"])
    )


def test_detail_is_opt_in():
    script = every_kind_of_record()
    data = script.record()
    assert data["counts"] == [] and "cudaGetDevice" not in calls(data["api"])
    assert calls(script.record("--trace", "all-calls")["api"])["cudaGetDevice"] == 1
    assert "cuda" not in script.record("--trace", "no-cuda")["run"]["sources"]


@pytest.mark.parametrize(
    "folder", ["h100-bert-small", "h100-qwen-0.5b", "a100-triton-driver-launch", "a100-resnet-ddp-nccl-args"]
)
def test_a_real_trace_replayed_gives_the_report_of_its_import(folder):
    trace = real_trace(folder)
    write_script(trace, "script")
    replayed, imported = record(REPLAY, "script", options=["--trace", "all-calls"]), report(trace)
    assert_same_report(replayed, imported)
    assert replayed["kernels"] == imported["kernels"]


def test_devices_are_named_by_the_driver():
    script = Script().launch("a", device=1).launch("b", device=0, stream=8).wait()
    devices = [(row["vendor"], row["name"], row["uuid"], row["pci"]) for row in script.record()["devices"]]
    assert devices == [
        ("nvidia", "Stand-in H100", "GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", "0000:ca:00.0"),
        ("nvidia", "Stand-in H100", "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1", "0000:cb:00.0"),
    ]
    assert script.record(STAND_IN_MIG="1")["devices"][0]["uuid"].startswith("MIG-afafafaf-")


@pytest.mark.parametrize("copy", ["cudaMemcpyAsync", "cudaMemcpy2DAsync"])
def test_a_wait_for_a_stream_is_charged_to_that_stream(copy):
    script = Script().launch("other", 900 * US, stream=8).launch("mine", MS, through="cudaLaunchKernelExC")
    script.launch("Memcpy HtoD", MS, kind="copy", through=copy)
    (wait,) = script.wait("cudaStreamSynchronize", stream=7).record()["waits"]
    assert {row["name"] for row in wait["on"]} == {"mine", "copy h2d"}


def test_a_copy_to_pageable_memory_is_a_wait():
    script = Script().launch("slow", MS).call("cudaMemcpyAsync", 1100 * US).pause(-200 * US)
    (wait,) = script.work("Memcpy DtoH (Device -> Pageable)", 10 * US, kind="copy").record()["waits"]
    assert (wait["name"], wait["on"][0]["name"]) == ("cudaMemcpyAsync", "slow")


def test_a_wait_after_each_launch_is_found():
    script = Script()
    for _ in range(3000):
        script.launch("step", 20 * US).wait().pause(20 * US)
    assert script.record()["findings"][0]["id"] == "sync-bound"


def test_work_belongs_to_the_region_that_launched_it():
    script = Script().launch("before", 400 * MS).pause(100 * MS).add("push", "chosen").pause(200 * MS)
    script.launch("inside", MS).pause(10 * MS).add("pop").pause(MS).launch("after").wait()
    data = script.record("--region", "chosen")
    assert calls(data["kernels"]) == {"inside": 1} and data["regions"][0]["gpu_ns"] == MS


def test_launches_during_a_capture_are_not_open_work():
    script = Script().call("cudaStreamEndCapture", status=401).call("cudaStreamBeginCapture", stream=9)
    script.call("cudaLaunchKernel", stream=9).call("cudaStreamEndCapture", stream=9)
    data = (
        script.call("cudaLaunchKernel", status=9, stream=3).launch("node", through="cudaGraphLaunch").record()
    )
    assert (open_work(data), data["warnings"], calls(data["kernels"])) == ([], [], {"node": 1})


def test_dropped_records_and_unknown_times_are_counted():
    data = (
        Script()
        .launch("timed")
        .launch("untimed", UNKNOWN)
        .add("drop", size=5)
        .wait()
        .add("wait")
        .pause(600 * MS)
        .add("wait")
        .record()
    )
    assert calls(data["kernels"]) == {"timed": 1} and data["overhead"]["dropped"] == 5
    assert warned(data, "5 events were dropped") and warned(data, "vendor's tracer had no room")
    assert warned(data, "1 kernel or copy is left out")


def test_buffers_that_never_come_back_do_not_grow_without_end():
    script = Script()
    for index in range(45_000):
        script.call("cudaLaunchKernel", 10).work("k", NEVER if index % 500 == 0 else 10)
    # The held records arrive in one burst at exit, of which a slow collector loses some too. That is counted
    # apart from what CUPTI dropped. Older versions cannot be refused a buffer.
    for version, refuses in (("26", False), ("27", True)):
        data = script.record("--memory", "8M", STAND_IN_CUPTI_VERSION=version)
        told = re.search(r"([\d,]+) events were dropped[^\n]*vendor's tracer", "\n".join(data["warnings"]))
        assert bool(told) == refuses
        taken = 45_000 - (int(told[1].replace(",", "")) if told else 0)
        # Each timed flush may free a buffer that has no endless kernel yet, so under 500 records.
        assert ((taken - 4 * 500) * 208 <= 8 << 20) == refuses
        assert 45_000 - 90 - data["overhead"]["dropped"] <= calls(data["kernels"])["k"] <= taken


def test_a_kernel_that_never_ends_holds_back_its_buffer(start):
    script = Script().launch("early").wait().pause(700 * MS).add("wait").launch("held").wait()
    process = start(
        *script.launch("endless", NEVER).launch("behind", NEVER).call("cudaDeviceSynchronize", None).command()
    )
    assert process.stdout.readline() == "hanging\n"
    eventually(lambda: "unfinished-work" in by_name(report()["findings"], "id"))
    os.kill(report()["ranks"][0]["open"][0]["pid"], signal.SIGKILL)
    process.wait()
    data = report()
    assert calls(data["kernels"]) == {"early": 1} and warned(data, "1 launch finished, but")
    assert open_work(data) == [("call", "cudaDeviceSynchronize"), ("work", "endless")]
    assert data["ranks"][0]["open"][1]["last_enqueued"] == "behind"
    assert data["findings"][0]["id"] == "unfinished-work" and "endless" in data["findings"][0]["title"]


def test_an_exit_without_waiting_keeps_what_finished():
    data = Script().launch("finished").launch("running", NEVER).record()
    assert (calls(data["kernels"]), open_work(data)) == ({"finished": 1}, [("work", "running")])


def test_a_forked_child_leaves_cupti_alone():
    data = Script().launch("before").add("fork").pause(400 * MS).launch("after").wait().record()
    assert data["stdout"] == "child: 0\ndone\n" and calls(data["marks"]) == {"in the child": 1}
    assert calls(data["kernels"]) == {"before": 1, "after": 1} and "cudaMalloc" not in calls(data["api"])


def test_it_yields_to_a_profiler_that_the_program_starts():
    script = Script().launch("ours").wait().pause(50 * MS).add("profiler").pause(300 * MS)
    data = script.launch("theirs").launch("theirs").wait().record()
    assert data["stdout"] == "profiler subscribed: 0\ndone\nprofiler got 2 records, 0 foreign buffers\n"
    assert calls(data["kernels"]) == {"ours": 1} and len(data["warnings"]) == 1
    assert warned(data, "torch.profiler") and data["ranks"][0]["gpus"][0]["unrecorded_ns"] > 0


def test_a_call_that_was_under_way_at_the_yield_is_not_left_open(start):
    script = Script().launch("ours").call("cudaEventSynchronize", None, thread=1).pause(300 * MS)
    process = start(*script.add("profiler").command())
    assert process.stdout.readline() == "hanging\n"
    eventually(lambda: warned(report(), "only part"))
    data = report()
    assert calls(data["kernels"]) == {"ours": 1} and open_work(data) == []


def test_a_profiler_that_came_first_is_left_alone():
    data = Script().add("profiler-first").launch("theirs").record()
    assert data["stdout"] == "profiler subscribed: 0\ndone\nprofiler got 1 records, 0 foreign buffers\n"
    assert data["kernels"] == [] and warned(data, "CUDA is not traced: the program runs a profiler")


def test_another_injected_tool_keeps_its_place():
    data = (
        Script().launch("theirs").record(CUDA_INJECTION64_PATH=str(BUILD / "tests/lib/libother_profiler.so"))
    )
    assert "profiler got 1 records" in data["stdout"]
    assert "CUDA is not traced, because CUDA_INJECTION64_PATH names another tool" in data["stderr"]


def test_a_failure_of_cupti_ends_the_tracing():
    data = Script().launch("seen").pause(700 * MS).add("fatal").launch("unseen").wait().record()
    assert calls(data["kernels"]) == {"seen": 1} and warned(data, "CUPTI failed with CUPTI_ERROR_HARDWARE")


@pytest.mark.parametrize(
    "environment, cause",
    [
        ({"STAND_IN_RIVAL": "Nsight Systems"}, "Nsight Systems has CUPTI"),
        ({"STAND_IN_CUPTI_VERSION": "140000"}, "is of CUDA 14"),
        ({"STAND_IN_CUPTI_VERSION": "12"}, "no CUPTI of CUDA 11.8 or later"),
        ({"STAND_IN_NEW_GPU": "1"}, "CUPTI_ERROR_INVALID_DEVICE; name one that is as new as the GPU"),
        ({"GPUWHY_CUPTI": "missing.so"}, "no libcupti"),
        ({"GPUWHY_CUPTI": "libm.so.6"}, "libm.so.6 is no CUPTI"),
    ],
)
def test_the_program_runs_on_when_cuda_cannot_be_traced(environment, cause):
    data = Script().launch("k").wait().record(**environment)
    (warning,) = data["warnings"]
    assert data["stdout"] == "done\n" and warning.startswith("CUDA is not traced") and cause in warning


def test_a_runtime_that_gave_nothing_is_reported():
    data = record("env", "-u", "CUDA_INJECTION64_PATH", *Script().launch("k").command())
    assert warned(data, "CUDA was loaded but gave no records") and "warnings may say why" in data["verdict"]


def library(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    assert shell("cc", "-shared", "-x", "c", "-", "-o", path, input="int unused;").returncode == 0
    return os.path.abspath(path)


@pytest.mark.parametrize(
    "runtime, cupti",
    [
        ("nvidia/cuda_runtime/lib", "nvidia/cuda_cupti/lib"),
        ("env/lib", "env/lib"),
        ("toolkit/targets/x86_64-linux/lib", "toolkit/extras/CUPTI/lib64"),
    ],
)
def test_the_cupti_beside_the_runtime_is_found(runtime, cupti):
    preload = library(f"{runtime}/libcudart.so.12")
    Path(cupti).mkdir(parents=True, exist_ok=True)
    shutil.copy(STAND_IN_CUPTI, cupti)
    data = record(
        "sh",
        "-c",
        f'LD_PRELOAD="$LD_PRELOAD:{preload}" exec "$@"',
        "sh",
        *Script().launch("k").command(),
        env={"GPUWHY_CUPTI": ""},
    )
    assert calls(data["kernels"]) == {"k": 1}


def test_the_processes_own_cupti_comes_first():
    own = STAND_IN_CUPTI
    command = ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:{own}" exec "$@"', "sh", *Script().launch("k").command()]
    assert calls(record(*command, env={"GPUWHY_CUPTI": "missing.so"})["kernels"]) == {"k": 1}


def test_the_text_report_says_what_was_traced():
    every_kind_of_record().record()
    text = gpuwhy("report").stdout
    assert "Traced: cuda" in text and "axpy<float>" in text and "cudaMalloc (4.00 KiB, 1 failed)" in text
