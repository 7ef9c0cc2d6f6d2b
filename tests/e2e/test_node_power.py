"""Cray's pm_counters and RAPL, on trees as their drivers lay them out."""

import os
import tarfile
import time
from pathlib import Path

import pytest
from nvml import Probe
from support import ROOT

CAPTURES = Path(os.environ.get("GPUWHY_TEST_TELEMETRY", ROOT.parent / "shared/data/telemetry"))
CRAY, RAPL = Path("sys/cray/pm_counters"), Path("sys/class/powercap")
RAPL_RANGE_UJ = 262143328850


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def zone(folder, name, energy_uj=1_000_000):
    write(RAPL / folder, name=name, energy_uj=energy_uj, max_energy_range_uj=RAPL_RANGE_UJ)


def readings(probe):
    node = probe.ask("node")
    return dict(zip(node["sensors"], node["readings"]))


def failures(probe):
    return {search["backend"]: search["failure"] for search in probe.ask("node")["searches"]}


def here(**more):
    return Probe({"GPUWHY_SYSROOT": ".", "GPUWHY_NVML_LIBRARY": ""}, **more)


def test_a_node_without_sensors_says_where_it_looked():
    with here() as probe:
        assert (readings(probe), failures(probe)) == ({}, {"pm_counters": "no_driver", "rapl": "no_driver"})
        assert probe.ask("node")["searches"][0]["looked_for"].endswith(str(CRAY))


@pytest.mark.skipif(not CAPTURES.is_dir(), reason="needs the real captures; set GPUWHY_TEST_TELEMETRY")
def test_a_real_cray_node():
    with tarfile.open(CAPTURES / "cray-pm-counters/four-accelerators/pm_counters.tar.gz") as archive:
        write(
            CRAY, **{Path(f.name).name: archive.extractfile(f).read().decode() for f in archive if f.isfile()}
        )
    with here() as probe:
        found = readings(probe)
    watts = [
        ("node", 495),
        ("cpu", 35),
        ("memory", 76),
        ("accel0", 92),
        ("accel1", 90),
        ("accel2", 91),
        ("accel3", 91),
    ]
    assert [(name, row["power_w"]) for name, row in found.items()] == [
        (f"pm_counters:{n}", w) for n, w in watts
    ]
    assert found["pm_counters:node"]["energy_j"] == 4709337659


@pytest.mark.parametrize("text", ["", "N/A", "-1 W 17 us", "495 J 17 us", "18446744073709551615 W 17 us"])
def test_a_bad_cray_value_is_absent(text):
    write(CRAY, power=text, energy="1000 J", freshness=5)
    with here() as probe:
        node = readings(probe)["pm_counters:node"]
    assert (node["power_w"], node["energy_j"]) == ("bad_value", 1000)


def test_rapl_counts_no_zone_twice():
    zone("intel-rapl:0", "package-0")
    zone("intel-rapl:0:0", "core")
    zone("intel-rapl:0:1", "dram")
    zone("intel-rapl:1", "package-1")
    zone("intel-rapl-mmio:0", "package-0")
    write(RAPL / "intel-rapl", enabled=1)
    with here() as probe:
        assert list(readings(probe)) == ["rapl:package-0", "rapl:package-1", "rapl:package-0/dram"]


def test_rapl_gives_power_across_a_wrap_around():
    zone("intel-rapl:0", "package-0", RAPL_RANGE_UJ - 5_000_000)
    with here() as probe:
        before = readings(probe)["rapl:package-0"]
        zone("intel-rapl:0", "package-0", 15_000_000)
        time.sleep(0.11)
        after = readings(probe)["rapl:package-0"]
    assert (before["power_w"], after["energy_breaks"]) == ("needs_two_reads", 0)
    assert after["energy_j"] - before["energy_j"] == pytest.approx(20)
    assert after["power_w"] == pytest.approx(20e9 / (after["time_ns"] - before["time_ns"]))


def test_rapl_that_is_only_for_root_says_so():
    zone("intel-rapl:0", "package-0")
    (RAPL / "intel-rapl:0/energy_uj").chmod(0)
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    with here(launcher=as_a_user) as probe:
        assert (readings(probe), failures(probe)["rapl"]) == ({}, "no_permission")
