"""`gpuwhy run` drives rocprofv3 or legacy rocprof, here their stand-ins, where the agent cannot trace HIP."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import BUILD, GPUWHY, by_name, calls, eventually, gpuwhy, record, report, succeeded, warned

STEPS = BUILD / "tests/bin/old_hip_steps"
WORK = ("copy:4096", "push:step", "launch:a", "launch:a", "pop", "launch:b", "sync")
TOOLS = ("rocprof", "rocprofv3")


@pytest.fixture
def rocm(tmp_path, monkeypatch, clean_slate):
    """A node with an AMD GPU, and the ROCm that the program loads."""
    root = tmp_path / "rocm"
    shutil.copytree(BUILD / "tests/old-rocm", root, symlinks=True)
    (tmp_path / "sys/class/kfd").mkdir(parents=True)
    monkeypatch.setenv("GPUWHY_SYSROOT", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(root / "lib"))
    monkeypatch.setenv("ROCM_PATH", str(root))
    monkeypatch.setenv("PATH", f"{root}/bin:/usr/bin:/bin")
    return root


@pytest.fixture
def tool(request, rocm):
    """Leaves only this command in the ROCm."""
    for other in set(TOOLS) - {request.param}:
        (rocm / "bin" / other).unlink()
    return request.param


both_tools = pytest.mark.parametrize("tool", TOOLS, indirect=True)
legacy = pytest.mark.parametrize("tool", ["rocprof"], indirect=True)


def kept_folders():
    return list(Path("gpuwhy-runs").glob("*/rocprof*"))


def own_output(text):
    """Legacy rocprof's library prints two lines from within the program, beyond our reach."""
    return re.sub(r"ROCtracer \(\d+\):\n    HIP-trace\(\*\)\n", "", text, count=1)


@both_tools
def test_the_tools_rows_join_the_agents(tool):
    data = record(STEPS, *WORK)
    assert calls(data["kernels"]) == {"a": 2, "b": 1}
    assert calls(data["api"]) == {"hipLaunchKernel": 3, "hipMemcpy": 1, "hipDeviceSynchronize": 1}
    assert [(row["name"], row["calls"], row["gpu_ns"]) for row in data["regions"]] == [("step", 1, 4_000_000)]
    assert [(row["direction"], row["bytes"]) for row in data["copies"]] == [
        ("h2d", 4096 if tool == "rocprof" else None)
    ]
    assert [device["name"] for device in data["devices"]] == ["AMD Instinct MI210"]
    assert [(rank["rank"], rank["status"]) for rank in data["ranks"]] == [(0, "exited")]
    assert {tool, "hip", "roctx"} <= set(data["run"]["sources"])
    assert not data["warnings"] and not kept_folders() and "MI210" in data["stderr"]
    assert sorted(os.listdir()) == ["gpuwhy-runs", "rocm", "sys"]
    succeeded(gpuwhy("export", "gpuwhy-runs", "--to", "gpuwhy", "-o", "copy"))
    assert all(report("copy")[table] == data[table] for table in ("kernels", "api", "regions", "waits"))


@both_tools
def test_arguments_streams_environment_and_status_stay_the_programs(tool):
    odd = "a  \"b\" 'c' $HOME `id` * \\"
    preload = str(BUILD / "tests/lib/libroctx64.so")
    steps = ("launch:a", f"out:{odd}", "err:own", "read", "env:PATH", "env:LAST", "env:LD_PRELOAD", "exit:7")
    environment = {"FILLER": "x" * 100_000, "LAST": "kept", "LD_PRELOAD": preload}
    environment["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    data = record(STEPS, *steps, options=["-q"], status=7, input="\n", env=environment)
    *lines, preloads = own_output(data["stdout"]).splitlines()
    assert (lines, data["stderr"]) == ([odd, "", os.environ["PATH"], "kept"], "own\n")
    assert preloads.split(":").count(preload) == 1
    assert calls(data["kernels"]) == {"a": 1} and not data["warnings"]


@both_tools
def test_a_signal_that_the_program_catches_costs_nothing(tool, start):
    process = start(STEPS, "catch:15", "launch:a", "sync", "err:ready", "read")
    assert process.stderr.readline() == "ready\n"
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait(timeout=60) == 115
    assert calls(report()["kernels"]) == {"a": 1}


@both_tools
def test_a_killed_program_loses_the_tools_data_and_says_so(tool):
    data = record(STEPS, *WORK, "raise:9", status=-9)
    assert not data["kernels"] and calls(data["regions"]) == {"step": 1}
    assert warned(data, "SIGKILL") and warned(data, kept_folders()[0].name)


@legacy
def test_if_gpuwhy_is_killed_the_program_runs_on_and_the_folder_is_named(tool, start):
    process = start(STEPS, "launch:a", "err:ready", "read", "err:done")
    assert process.stderr.readline() == "ready\n"
    process.kill()
    assert process.communicate("\n")[1] == "done\n"
    assert warned(report(), kept_folders()[0].name)
    eventually((kept_folders()[0] / "results.json").exists)


@both_tools
@pytest.mark.parametrize("script", ["echo 'Error: broken'; exit 3", "exit 0"])
def test_the_program_runs_once_if_the_tool_does_not_start(tool, rocm, script):
    (rocm / "bin" / tool).write_text(f"#!/bin/sh\n{script}\n")
    data = record(STEPS, "out:ran", "launch:a", "exit:5", status=5)
    assert data["stdout"] == "ran\n" and len(data["warnings"]) == 1
    assert warned(data, "did not start") and warned(data, "broken" if "broken" in script else "nothing")


@legacy
def test_a_failure_after_the_run_keeps_the_folder_and_the_status(tool):
    data = record(STEPS, *WORK, env={"ROCP_PYTHON_VERSION": "false"})
    assert warned(data, "Profiling data corrupted") and warned(data, kept_folders()[0].name)
    assert list(kept_folders()[0].rglob("*_trace.txt"))


@both_tools
def test_a_program_that_made_no_calls(tool):
    data = record(STEPS, "out:usage")
    assert len(data["warnings"]) == 1 and warned(data, "saw no GPU calls") and not kept_folders()


@legacy
def test_a_command_that_cannot_start_leaves_nothing(tool):
    assert gpuwhy("run", "--amd-tool", tool, "--", "./absent").returncode == 127
    assert not os.listdir("gpuwhy-runs")


@both_tools
def test_ranks_and_reruns_never_collide(tool):
    for name in ("first", "second"):
        ranks = [
            subprocess.Popen(
                [
                    GPUWHY,
                    "run",
                    "-q",
                    "--",
                    STEPS,
                    *[f"launch:{name}"] * (rank + 1),
                    *["push:r", "pop"] * rank,
                ],
                env={**os.environ, "PMI_SIZE": "3", "PMI_RANK": str(rank)},
                stdout=subprocess.DEVNULL,
            )
            for rank in range(3)
        ]
        assert [rank.wait(timeout=60) for rank in ranks] == [0, 0, 0]
    for run, name in zip(sorted(Path("gpuwhy-runs").iterdir()), ("first", "second"), strict=True):
        data = report(run)
        assert calls(data["kernels"]) == {name: 6} and not data["warnings"]
        computed = {rank["rank"]: rank["gpus"][0]["compute_ns"] for rank in data["ranks"]}
        assert computed == {0: 2_000_000, 1: 4_000_000, 2: 6_000_000}


@both_tools
def test_each_process_of_a_script_keeps_its_own_regions(tool):
    script = f"{STEPS} push:one launch:a pop; {STEPS} push:two launch:a launch:a pop"
    data = record("sh", "-c", script, options=["--amd-tool", tool])
    assert {name: row["gpu_ns"] for name, row in by_name(data["regions"]).items()} == {
        "one": 2_000_000,
        "two": 4_000_000,
    }
    assert len(data["ranks"]) == len(data["devices"]) == 1


@pytest.mark.parametrize("tool", ["rocprofv3"], indirect=True)
@pytest.mark.parametrize(
    "options, steps, kernels",
    [
        (["--region", "step"], ("launch:early", *WORK), {"a": 2}),
        (["--region", "step"], ("launch:a",), {}),
        (["--paused"], WORK, {}),
        (["--delay", "1h"], ("launch:a",), {}),
        (["--duration", "1h"], WORK, {"a": 2, "b": 1}),
    ],
)
def test_what_is_not_selected_is_left_out(tool, options, steps, kernels):
    data = record(STEPS, *steps, options=options)
    assert calls(data["kernels"]) == kernels
    assert sum(calls(data["api"]).values()) == sum(kernels.values()) + 2 * ("b" in kernels)


@legacy
def test_an_output_folder_that_the_tool_would_mangle(tool, tmp_path):
    (tmp_path / "scratch").mkdir()
    succeeded(gpuwhy("run", "-o", "my runs", "--", STEPS, *WORK, env={"TMPDIR": str(tmp_path / "scratch")}))
    assert calls(report("my runs")["kernels"]) == {"a": 2, "b": 1} and not os.listdir("scratch")


@legacy
def test_wrappers_are_seen_through_and_nested_runs_start_one_tool(tool):
    assert calls(record("env", "A=1", "nice", "-n", "1", STEPS, *WORK)["kernels"]) == {"a": 2, "b": 1}
    data = record(GPUWHY, "run", "--", STEPS, *WORK, options=["--amd-tool", tool])
    assert calls(data["kernels"]) == {"a": 2, "b": 1} and by_name(data["regions"])["step"]["gpu_ns"] > 0


@legacy
@pytest.mark.parametrize("why", ["no-gpu", "sdk-present", "sdk-asked", "no-hip", "script", "under-a-tool"])
def test_no_tool_is_started(tool, rocm, why):
    (rocm / "bin" / tool).write_text(f"#!/bin/sh\ntouch {rocm}/started\n")
    if why == "no-gpu":
        shutil.rmtree("sys")
    if why == "sdk-present":
        (rocm / "lib/librocprofiler-sdk.so.0").touch()
    options = {"sdk-asked": ["--amd-tool", "sdk"], "no-hip": ["--trace", "no-hip"]}.get(why, [])
    command = ["sh", "-c", f"{STEPS} out:ran"] if why == "script" else [STEPS, "out:ran"]
    data = record(*command, options=options, env={"ROCP_TOOL_LIB": "x"} if why == "under-a-tool" else {})
    assert data["stdout"] == "ran\n" and not (rocm / "started").exists()


@legacy
@pytest.mark.parametrize("options", [[], ["--amd-tool", "rocprof"]])
def test_outside_a_launcher_it_says_how(tool, rocm, options):
    (rocm / "bin/srun").write_text('#!/bin/sh\nshift 2\nexec "$@"\n')
    (rocm / "bin/srun").chmod(0o755)
    data = record("srun", "-n", "2", STEPS, "launch:a", "out:ran", options=options)
    assert data["stdout"] == "ran\n" and warned(
        data, f"srun ... gpuwhy run {' '.join([*options, '--'])} PROGRAM"
    )
    assert calls(record("srun", "-n", "2", GPUWHY, "run", "--", STEPS, "launch:a")["kernels"]) == {"a": 1}


@both_tools
def test_a_python_with_its_own_rocm_gets_no_foreign_tool(tool):
    wheel = Path("venv/lib/python3.11/site-packages/torch/lib")
    wheel.mkdir(parents=True)
    (wheel / "libamdhip64.so").touch()
    Path("venv/bin").mkdir()
    Path("venv/bin/python").symlink_to(STEPS.with_name("ranges"))
    data = record("venv/bin/python", "range:ran", options=["--amd-tool", tool])
    assert warned(data, "a ROCm of its own") and calls(data["regions"]) == {"ran": 1} and not kept_folders()


@legacy
def test_a_tool_that_the_programs_rocm_lacks_is_not_taken_from_another(tool):
    elsewhere = {"PATH": f"{BUILD}/tests/old-rocm/bin:{os.environ['PATH']}"}
    assert warned(
        record(STEPS, *WORK, options=["--amd-tool", "rocprofv3"], env=elsewhere), "has no rocprofv3"
    )
    assert gpuwhy("run", "--amd-tool", tool, "--trace", "mpi", "--", "true").returncode == 2
