"""Our readings against those of the vendor's own tool, taken just before and just after."""

import csv
import json
import os
import shutil
import time

import pytest
from nvml import Probe
from support import BUILD, gpuwhy, shell, succeeded

MIB = 1 << 20
# Our key: the vendor's names for it, the size of their unit, and how far a busy GPU may stray meanwhile.
NVIDIA = {
    "memory_total_bytes": (["memory.total"], MIB, MIB),
    "memory_used_bytes": (["memory.used"], MIB, 1024 * MIB),
    "power_cap_w": (["enforced.power.limit"], 1, 1),
    "power_w": (["power.draw"], 1, 40),
    "temperature_c": (["temperature.gpu"], 1, 5),
    "memory_temperature_c": (["temperature.memory"], 1, 5),
    "max_clock_hz": (["clocks.max.sm"], 1e6, 0),
    "ecc_uncorrected_errors": (["ecc.errors.uncorrected.volatile.total"], 1, 0),
}
AMD = {
    "memory_total_bytes": (["VRAM Total Memory (B)"], 1, MIB),
    "memory_used_bytes": (["VRAM Total Used Memory (B)"], 1, 1024 * MIB),
    "power_cap_w": (["Max Graphics Package Power (W)"], 1, 1),
    "power_w": (["Current Socket Graphics Package Power (W)", "Average Graphics Package Power (W)"], 1, 40),
    "hotspot_temperature_c": (["Temperature (Sensor junction) (C)"], 1, 5),
    "memory_temperature_c": (["Temperature (Sensor memory) (C)"], 1, 5),
}


@pytest.fixture(autouse=True)
def this_machine(clean_slate, monkeypatch):
    for name in ("GPUWHY_SYSROOT", "GPUWHY_NVML_LIBRARY"):
        monkeypatch.delenv(name, raising=False)


def output_of(tool, *words):
    path = shutil.which(tool) or shutil.which(tool, path=os.environ.get("ROCM_PATH", "/opt/rocm") + "/bin")
    result = shell(path, *words) if path else pytest.skip(f"needs {tool}")
    # rocm-smi fails if one value is missing, as power is on an MI250X's second die.
    if result.returncode != 0 and "{" not in result.stdout:
        pytest.skip(f"{tool} fails: {result.stdout}")
    return result.stdout


def nvidia_smi():
    names = ["pci.bus_id", *(names[0] for names, _, _ in NVIDIA.values())]
    text = output_of("nvidia-smi", "--format=csv,noheader,nounits", "--query-gpu=" + ",".join(names))
    rows = csv.DictReader(text.splitlines(), names, skipinitialspace=True)
    return {row["pci.bus_id"][-12:].lower(): row for row in rows}


def rocm_smi():
    options = "--showbus --showpower --showmaxpower --showtemp --showmeminfo vram --json"
    text = output_of("rocm-smi", *options.split())
    cards = json.loads(text[text.index("{") :]) if "{" in text else {}
    # Of the partitions at one address, the first has the sensors.
    return {card["PCI Bus"].lower(): card for card in reversed(cards.values()) if "PCI Bus" in card}


def number_in(row, names):
    for name in names:
        try:
            return float(row[name])
        except (KeyError, ValueError):
            continue
    return None


def our_devices(*options):
    return json.loads(succeeded(gpuwhy("devices", "--format", "json", *options)).stdout)["devices"]


@pytest.mark.parametrize("tool, metrics", [(nvidia_smi, NVIDIA), (rocm_smi, AMD)], ids=["nvidia", "amd"])
def test_readings_agree_with_the_vendors_tool(tool, metrics):
    before, devices, after = tool(), our_devices("--all"), tool()
    (BUILD / f"gpu-results/{tool.__name__}.json").write_text(json.dumps([before, devices, after], indent=1))
    if not before:
        pytest.skip("the vendor's tool finds no GPU")
    owners = {device["pci"]: device for device in devices if device["sensor"]["owner"]}
    compared = before.keys() & owners.keys()
    assert compared, "no GPU of the vendor's tool is among ours"
    for pci in compared:
        for key, (names, unit, slack) in metrics.items():
            theirs = [number_in(rows[pci], names) for rows in (before, after)]
            if None in theirs or (key.endswith("_bytes") and owners[pci]["partition"] is not None):
                continue
            ours = owners[pci][key]
            assert ours is not None, f"{pci}: {key} is {owners[pci]['absent'][key]}"
            assert min(theirs) * unit - slack <= ours <= max(theirs) * unit + slack, f"{pci}: {key}"


def test_energy_is_the_integral_of_power():
    with Probe({}) as probe:
        samples = []
        for _ in range(100):
            samples.append(probe.read("power_w", "energy_j"))
            time.sleep(0.05)
    series = [rows for rows in zip(*samples) if not isinstance(rows[0]["energy_j"], str)]
    if not series:
        pytest.skip("no GPU here has an energy counter")
    for rows in series:
        seconds = (rows[-1]["time_ns"] - rows[0]["time_ns"]) / 1e9
        counted_w = (rows[-1]["energy_j"] - rows[0]["energy_j"]) / seconds
        assert counted_w == pytest.approx(sum(row["power_w"] for row in rows) / len(rows), rel=0.15, abs=5)


def test_gpus_are_numbered_as_the_runtime_numbers_them(gpu, monkeypatch):
    vendor, variable = ("amd", "HIP_VISIBLE_DEVICES") if gpu.is_amd else ("nvidia", "CUDA_VISIBLE_DEVICES")
    backwards = ",".join(str(i) for i in reversed(range(len(gpu.addresses))))
    for value in (None, backwards):
        if value is not None and variable not in os.environ:
            monkeypatch.setenv(variable, value)
        theirs = [
            line.split()[0].lower() for line in succeeded(shell(gpu.cases, "describe")).stdout.splitlines()
        ]
        ours = [device["pci"] for device in our_devices() if device["vendor"] == vendor]
        # HIP puts a partition's number in place of the PCI function.
        assert [pci.split(".")[0] for pci in ours] == [pci.split(".")[0] for pci in theirs]
