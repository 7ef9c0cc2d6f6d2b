"""Telemetry under `run`, on the stand-in NVML and on AMD trees. See also unit/rules_test.cpp."""

import os
import signal
import struct
import sys
from pathlib import Path

import amd_trees
import pytest
from cuda_script import MS, STAND_IN_CUPTI, Script
from nvml import HANG, LOST, MISMATCH, Nvml, pci_of, uuid_of
from support import AGENT, GPUWHY, ROOT, by_name, eventually, gpuwhy, in_namespaces, record, report
from support import succeeded, warned

TELEMETRY_BLOCK = 6
# The program's own means: its regions and counts, its GPU, and a wait until it has been sampled.
PRELUDE = f"""
import ctypes as c, json, os, subprocess, sys, time
sys.path.insert(0, {str(ROOT / "tests")!r})
from nvml import Nvml
class Api(c.Structure):
    _fields_ = [("size", c.c_size_t), ("push", c.CFUNCTYPE(None, c.c_char_p)), ("pop", c.CFUNCTYPE(None)),
                ("others", c.c_void_p * 4), ("count", c.CFUNCTYPE(None, c.c_char_p, c.c_char_p, c.c_double))]
find = c.CDLL({str(AGENT)!r}).gpuwhy_agent_api
find.restype = c.POINTER(Api)
api = find().contents
nvml = Nvml.inherited() if "STAND_IN_NVML" in os.environ else None
def sampled_for(seconds):
    words = [{str(GPUWHY)!r}, "report", os.environ["GPUWHY_RECORDING"], "--format", "json"]
    def longest():
        data = json.loads(subprocess.check_output(words, env={{}}))
        return max([0] + [device["sampled_ns"] or 0 for device in data["devices"]]) / 1e9
    while longest() < seconds:
        time.sleep(0.2)
"""


def program(code):
    Path("program.py").write_text(PRELUDE + code)
    return sys.executable, "program.py"


def use(nvml, monkeypatch):
    for name, value in nvml.env.items():
        monkeypatch.setenv(name, value)
    return nvml


def devices_now():
    return report()["devices"] if list(Path().glob("gpuwhy-runs/*/*.gwy")) and is_readable() else []


def is_readable():
    return gpuwhy("report").returncode == 0


def samples_now():
    return min((device["samples"] for device in devices_now()), default=0)


def holds(row, joules):
    return abs(row["energy_j"] - joules) <= row["energy_uncertainty_j"]


def draws(device, watts):
    return holds(device, watts * device["sampled_ns"] / 1e9)


def test_an_untraced_program_gets_energy_for_devices_regions_and_tokens():
    nvml = Nvml(3, power_w=70, utilization=0)
    nvml.set(2, power_w=400, utilization=99)
    nvml.process(2, 1, 1000)
    code = """
nvml.process(0, os.getpid(), 100)
nvml.set(0, power_w=600, utilization=95, memory_used_mib=50000, throttle=0x4)
sampled_for(0.1)
for tokens in (100, 20.5):
    api.push(b"decode"); time.sleep(0.7); api.count(b"decode", b"tokens", tokens); api.pop()
api.push(b"blink"); api.pop()
"""
    data = record(*program(code), env=nvml.env)
    ours, idle, theirs = data["devices"]
    assert (ours["uuid"], ours["pci"], ours["energy_source"]) == (uuid_of(0), pci_of(0), "counter")
    assert (ours["peak_power_w"], ours["peak_memory_bytes"]) == (600, 50000 << 20)
    assert ours["throttle_reasons"] == ["power"] and draws(idle, 70) and draws(theirs, 400)
    roles = [(device["used"], device["used_by_others"], device["in_total"]) for device in data["devices"]]
    assert roles == [(True, False, True), (False, False, True), (False, True, False)]
    assert data["energy"]["gpu_j"] == pytest.approx(ours["energy_j"] + idle["energy_j"])
    assert (data["energy"]["node_j"], data["findings"], data["warnings"]) == (None, [], [])

    decode, blink = (by_name(data["regions"])[name] for name in ("decode", "blink"))
    assert holds(decode, 600 * decode["total_ns"] / 1e9) and decode["gpu_ns"] is None
    assert blink["energy_too_short"]
    (tokens,) = decode["counted"]
    assert (tokens["unit"], tokens["amount"]) == ("tokens", 120.5)
    assert tokens["energy_per_unit_j"] == pytest.approx(decode["energy_j"] / 120.5)
    for text in ("samples show 1 GPU at", "(unused)", "(not this job's)", "decode: tokens", "Energy: GPUs"):
        assert text in data["stderr"]

    succeeded(gpuwhy("export", "gpuwhy-runs", "--to", "gpuwhy", "-o", "copy"))
    copy = report("copy")
    assert all(copy[key] == data[key] for key in ("devices", "regions", "energy"))


def test_traced_devices_join_sampled_ones_and_the_rules_fire():
    nvml = Nvml(4)
    nvml.set(0, uuid="GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0", throttle=0x20, clock_mhz=990)
    nvml.set(1, utilization=0)
    nvml.set(2, pci="0000:cb:00.0")
    nvml.set(3, pci="0000:db:00.0")
    replay = Script().launch("k", MS).launch("k", MS, device=1, stream=8).wait().command()
    code = f"subprocess.run({[str(word) for word in replay]}); sampled_for(1.2)"
    data = record(
        *program(code), env={**nvml.env, "CUDA_VISIBLE_DEVICES": "0,1,2", "GPUWHY_CUPTI": str(STAND_IN_CUPTI)}
    )
    assert [device["name"] for device in data["devices"]] == ["Stand-in H100"] * 2 + ["NVIDIA H200"]
    assert all(draws(device, 500) for device in data["devices"])
    findings = by_name(data["findings"], "id")
    assert "thermal" in findings["throttled"]["title"] and findings["throttled"]["ranks"] == [0]
    assert "990 MHz in place of 1980 MHz" in findings["throttled"]["evidence"]
    assert pci_of(1) in findings["unused-gpu"]["evidence"]


def test_a_process_under_another_host_name_joins_by_uuid_alone():
    nvml = Nvml(2)
    nvml.set(0, uuid="GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0")
    nvml.set(1, pci="0000:cb:00.0")
    succeeded(in_namespaces("u", "hostname elsewhere"))
    replay = Script().launch("k", MS).launch("k", MS, device=1, stream=8).wait().command()
    words = ["unshare", "-Uru", "sh", "-ec", 'hostname elsewhere; exec "$@"', "sh", *map(str, replay)]
    code = f"subprocess.run({words}); sampled_for(0.3)"
    data = record(*program(code), env={**nvml.env, "GPUWHY_CUPTI": str(STAND_IN_CUPTI)})
    assert [device["energy_absence"] for device in data["devices"]] == [None, "not_sampled", None]
    assert data["energy"]["gpu_j"] is None and warned(data, "1 GPU that ran work was not sampled")


def test_ranks_sample_each_gpu_once_and_take_over_from_the_dead(start, monkeypatch):
    nvml = use(Nvml(2), monkeypatch)
    nvml.log_calls()
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_STEP_ID", "0")

    def readers(gpu):
        return {int(pid) for pid, *call in nvml.calls() if call == [gpu, "nvmlDeviceGetUtilizationRates"]}

    def start_rank(rank, visible, *command):
        monkeypatch.setenv("SLURM_PROCID", str(rank))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        return start(*command, options=["-q"])

    first = start_rank(0, "0", "cat")
    eventually(samples_now)
    second = start_rank(1, "0,1", GPUWHY, "run", "--", "cat")
    eventually(lambda: len(devices_now()) == 2 and samples_now() > 5)
    assert readers("gpu0") == {first.pid} and len(readers("gpu1")) == 1

    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    before = devices_now()[0]["samples"]
    eventually(lambda: devices_now()[0]["samples"] > before + 3)
    assert len(readers("gpu0")) == 2
    second.communicate(timeout=20)
    assert all(draws(device, 500) for device in report()["devices"])


def test_a_killed_run_keeps_its_samples_and_damage_costs_one_block(start, monkeypatch):
    use(Nvml(), monkeypatch)
    run = start("cat", options=["--telemetry-interval", "20ms"])
    eventually(lambda: list(Path().glob("gpuwhy-runs/*/*.gwy")))
    (path,) = Path().glob("gpuwhy-runs/*/*.gwy")

    def blocks():
        content, at, found = path.read_bytes(), 0, []
        while at + 48 <= len(content):
            found += [at] if content[at + 5] == TELEMETRY_BLOCK else []
            at += 48 + struct.unpack_from("<I", content, at + 8)[0]
        return found

    eventually(lambda: len(blocks()) >= 5)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    (whole,) = report()["devices"]
    content = bytearray(path.read_bytes())
    content[blocks()[2] + 60] ^= 0xFF
    path.write_bytes(content)
    data = report()
    assert warned(data, "1 block of telemetry is left out")
    assert 0 < data["devices"][0]["samples"] < whole["samples"]
    assert data["devices"][0]["energy_j"] == pytest.approx(whole["energy_j"]) and draws(whole, 500)


def test_the_two_dies_of_an_mi250x_count_once():
    node = amd_trees.mi250x("node", gpus=4)
    node.gpus[0].set(power_w=400)
    node.gpus[1].set(utilization_percent=99)
    with node.running():
        data = record(*program("sampled_for(0.3)"), env={**node.env, "ROCR_VISIBLE_DEVICES": "1"})
    owner, ours = data["devices"]
    assert (owner["used"], ours["used"]) == (False, True)
    assert (ours["energy_j"], ours["energy_absence"]) == (None, "shared_sensor")
    assert ours["power_sensor"] == owner["pci"] and owner["peak_power_w"] == 400
    assert data["energy"]["gpu_j"] == owner["energy_j"] > 0


def test_the_partition_that_worked_heads_the_table_with_its_cards_power():
    node = amd_trees.mi300x("node", gpus=2, partition="CPX")
    node.gpus[1].set(utilization_percent=[0] * 7 + [99])
    with node.running():
        text = record(*program("sampled_for(0.3)"), env=node.env)["stderr"]
    owner, ours, idle = text.split("peak memory  device\n")[1].splitlines()[:3]
    assert "27:00.0/0" in owner and owner.endswith("MI300X (whole card's power)")
    assert "27:00.0/7" in ours and idle.endswith("MI300X (unused, whole card's power)")


def test_a_mig_instance_is_one_gpu_and_shares_with_nobody():
    nvml = Nvml()
    nvml.add_instance(0, 0)
    data = record(*program("nvml.process((0, 0), os.getpid(), 1); sampled_for(0.5)"), env=nvml.env)
    assert "samples show 1 GPU at" in data["verdict"]
    assert [(device["used"], device["used_by_others"]) for device in data["devices"]] == [(True, False)] * 2


def test_samples_do_not_hide_that_recording_was_off():
    replay = Script().launch("k", MS).wait().command()
    code = f"subprocess.run({[str(word) for word in replay]}); sampled_for(0.3)"
    env = {**Nvml().env, "GPUWHY_CUPTI": str(STAND_IN_CUPTI)}
    verdict = record(*program(code), options=["--region", "misspelt"], env=env)["verdict"]
    assert "samples show 1 GPU" in verdict and "Check --region" in verdict
    no_runtime = record(*program("sampled_for(0.3)"), options=["--region", "misspelt"], env=env)["verdict"]
    assert no_runtime.endswith("utilisation.")


def test_the_region_that_a_job_is_killed_in_has_its_energy_and_counts():
    code = """
sampled_for(0.1)
api.push(b"a"); api.count(b"a", b"rows", 2); time.sleep(1)
os.kill(os.getpid(), 9)
"""
    data = record(*program(code), status=-signal.SIGKILL, env=Nvml().env)
    (region,) = data["regions"]
    assert (region["name"], region["calls"], region["counted"][0]["amount"]) == ("a", 0, 2)
    assert holds(region, 500 * data["ranks"][0]["open"][0]["open_ns"] / 1e9)
    assert "Energy of regions" in data["stderr"]


def test_the_nodes_own_power():
    counters = Path("sys/cray/pm_counters")
    counters.mkdir(parents=True)
    files = {"power": "900 W", "energy": "1000 J", "accel0_power": "500 W", "accel0_energy": "9 J"}
    for name, text in {**files, "freshness": 1, "raw_scan_hz": 10}.items():
        (counters / name).write_text(f"{text}\n")
    code = f"""
sampled_for(0.1)
os.write(os.open("{counters}/energy", os.O_WRONLY), b"1700")
time.sleep(0.3)
"""
    energy = record(*program(code), env={**Nvml().env, "GPUWHY_SYSROOT": "."})["energy"]
    assert energy["node_j"] == energy["nodes"][0]["node_j"] > 0 and energy["cpu_j"] is None


@pytest.mark.parametrize("device, calls", [("system", "nvmlInit"), (0, "Utilization")])
def test_a_driver_that_hangs_holds_nothing_up(device, calls):
    nvml = Nvml()
    nvml.fail(device, HANG, calls)
    code = "api.push(b'a'); time.sleep(0.3); api.pop(); sys.exit(3)"
    data = record(*program(code), status=3, env={**nvml.env, "GPUWHY_DRIVER_TIMEOUT": "1h"})
    assert [(region["name"], region["energy_j"]) for region in data["regions"]] == [("a", None)]


def test_failures_are_named_and_the_other_gpus_go_on():
    nvml = Nvml(2)
    data = record(*program(f"sampled_for(0.1); nvml.fail(1, {LOST}); time.sleep(1)"), env=nvml.env)
    assert warned(data, f"GPU {pci_of(1)}") and draws(data["devices"][0], 500)
    assert 0 < data["devices"][1]["energy_j"] < data["devices"][0]["energy_j"]
    assert data["energy"]["gpu_j"] is None and "GPUs unknown (the GPU is off the bus" in data["stderr"]


def test_a_driver_that_cannot_start_is_named(start, monkeypatch):
    use(Nvml(), monkeypatch).fail("system", MISMATCH)
    start("cat")
    eventually(lambda: is_readable() and warned(report(), "no telemetry from nvml"))


def test_nothing_is_said_or_asked_without_a_gpu_or_the_source():
    data = record(*program("api.push(b'a'); api.count(b'a', b'rows', 2); api.pop()"))
    assert (data["devices"], data["warnings"], data["energy"]["gpu_j"]) == ([], [], None)
    assert [(row["amount"], row["energy_per_unit_j"]) for row in data["regions"][0]["counted"]] == [(2, None)]
    nvml = Nvml()
    nvml.log_calls()
    assert record("sleep", 0.2, options=["--trace", "no-telemetry"], env=nvml.env)["devices"] == []
    assert not Path("nvml-calls").exists() or nvml.calls() == []


@pytest.mark.parametrize("options", [["0"], ["2h"], ["soon"], ["1s", "--trace", "cuda"]])
def test_a_bad_interval_is_refused(options):
    result = gpuwhy("run", "--telemetry-interval", *options, "--", "true")
    assert result.returncode == 2 and "--telemetry-interval" in result.stderr
