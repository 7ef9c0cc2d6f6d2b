"""AMD's sensors: on trees built from the driver's source, and on real captures where they are at hand."""

import contextlib
import errno
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import amd_tables
import pytest
from amd_trees import GIB, mi250x, mi300a, mi300x, write
from support import GPUWHY, ROOT, gpuwhy, succeeded

SAMPLES = Path(os.environ.get("GPUWHY_TEST_TELEMETRY", ROOT.parent / "shared/data/telemetry"))
POWER = ("power_w", "energy_j", "power_cap_w")
BUSY = dict(
    power_w=512,
    energy_j=123456.5,
    utilization_percent=87,
    memory_activity_percent=41,
    memory_used_bytes=17 * GIB,
    temperature_c=54,
    hotspot_temperature_c=71,
    memory_temperature_c=63,
)


@pytest.fixture(autouse=True)
def all_visible(monkeypatch):
    for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"):
        monkeypatch.delenv(name, raising=False)


def listing(root, *options, env=None):
    return json.loads(
        succeeded(gpuwhy("devices", "--format=json", "--sysroot", root, *options, env=env)).stdout
    )


def devices(root, *options, env=None):
    return listing(root, *options, env=env)["devices"]


def column(gpus, key):
    return [gpu[key] for gpu in gpus]


def part(gpu, keys):
    """The values, with the reason in place of one that is absent."""
    return {key: gpu["absent"].get(key, gpu[key]) for key in keys}


def shows(gpu, **expected):
    assert part(gpu, expected) == expected


@contextlib.contextmanager
def watching(env):
    """Gives a function that reads on until a GPU shows the given values or reasons."""
    words = [GPUWHY, "watch", "-m", "all", "-i", "20ms", "-n", "1000", "--format", "json"]
    with subprocess.Popen(words, env={**os.environ, **env}, stdout=subprocess.PIPE, text=True) as watch:

        def until(index, **expected):
            last = None
            for gpu in map(json.loads, watch.stdout):
                if gpu["index"] == index and (last := part(gpu, expected)) == expected:
                    return gpu
            pytest.fail(f"GPU {index} never showed {expected}; at last {last}")

        try:
            yield until
        finally:
            watch.terminate()


@pytest.mark.parametrize("table", ["1.0", "1.1", "1.2", "1.3", "1.4", "1.5", "1.6", "1.7", "1.8", "1.9"])
def test_each_layout_alone_gives_the_values(table):
    old = table < "1.4"
    node = (mi250x if old else mi300x)("node", gpus=1, table=table)
    clocks = 1500 if old else [1400, 1600] * 4
    traffic = dict(link_tx_bytes=7 * GIB, link_rx_bytes=14 * GIB)
    node.gpus[0].set(**BUSY, **traffic, clock_mhz=clocks, pcie_megabits_per_s=80_000)
    for path in [*node.gpus[0].folder.glob("*_busy_percent"), *node.gpus[0].hwmon.glob("[tf]*_input")]:
        path.unlink()
    for path in node.gpus[0].hwmon.glob("power1_[ai]*"):
        write(path, 1)

    (gpu,) = devices(node.root)
    differing = {"energy_j": "not_supported"} if table == "1.0" else {} if old else {"temperature_c": 71}
    shows(gpu, **(BUSY | differing), clock_hz=1500e6, memory_clock_hz=1600e6 if old else 1300e6)
    shows(gpu, **(dict.fromkeys(traffic, "not_supported") if old else traffic))
    shows(gpu, pcie_bytes_per_s="not_supported" if old else 10e9)
    assert gpu["sensor"]["has_energy_counter"] == (table != "1.0")


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2", "2.3", "2.4", "3.0"])
def test_apu_layouts(version):
    values = dict(edge=6150, power=18500, average_gfxclk=1040, average_uclk=687)
    card(0x1681, gpu_metrics=amd_tables.pack(version, values | {"busy": 42 if version == "3.0" else 4200}))
    (gpu,) = devices("root")
    shows(
        gpu, temperature_c=61.5, power_w=18.5, utilization_percent=42, clock_hz=1040e6, memory_clock_hz=687e6
    )


@pytest.mark.parametrize("damage", ["newer", "resized", "cut", "empty", "unfilled"])
def test_the_text_files_serve_when_the_table_does_not(damage):
    node = mi300x("node", gpus=1)
    node.gpus[0].set(**BUSY)
    path = node.gpus[0].folder / "gpu_metrics"
    table = path.read_bytes()
    damaged = {
        "newer": table[:3] + b"\x0c" + bytes(len(table) - 4),
        "resized": (len(table) + 8).to_bytes(2, "little") + table[2:4] + bytes(len(table) + 4),
        "cut": table[:100],
        "empty": b"",
        "unfilled": amd_tables.pack("1.8", {}),
    }
    write(path, damaged[damage])
    (gpu,) = devices(node.root)
    shows(gpu, **(BUSY | {"energy_j": "not_supported", "temperature_c": 71}), clock_hz=800e6)
    shows(gpu, throttle_reasons="not_supported", link_tx_bytes="not_supported", max_clock_hz=2100e6)
    assert not gpu["sensor"]["has_energy_counter"]


def card(device_id, **files):
    """A lone Radeon with only these files. `hwmon_` starts the names of hwmon's."""
    folder = Path("root/sys/class/drm/card1/device")
    write(folder / "uevent", f"DRIVER=amdgpu\nPCI_ID=1002:{device_id:04X}\nPCI_SLOT_NAME=0000:03:00.0")
    for name, content in files.items():
        write(folder / name.replace("hwmon_", "hwmon/hwmon4/"), content)
    return folder


def test_no_sentinel_is_a_value():
    card(
        0x744C,
        gpu_busy_percent=65535,
        mem_busy_percent=-1,
        mem_info_vram_total=2**34,
        mem_info_vram_used=2**64 - 1,
        pp_dpm_sclk="unavailable",
        hwmon_power1_average=65535 * 10**6,
        hwmon_power1_cap="",
        hwmon_temp1_input=511000,
        hwmon_temp3_label="mem",
        hwmon_temp3_input=0,
        hwmon_freq1_input=65535 * 10**6,
        hwmon_freq2_input="N/A",
    )
    (gpu,) = devices("root")
    impossible = (
        "utilization_percent memory_activity_percent memory_used_bytes power_w temperature_c clock_hz"
    )
    shows(gpu, **dict.fromkeys([*impossible.split(), "memory_clock_hz"], "bad_value"))
    shows(gpu, **dict.fromkeys(["power_cap_w", "memory_temperature_c", "max_clock_hz"], "not_supported"))


def test_a_radeons_energy_counter_has_no_known_unit():
    card(0x73BF, gpu_metrics=amd_tables.pack("1.3", dict(power=36, energy=17691682)))
    (gpu,) = devices("root")
    shows(gpu, power_w=36, energy_j="not_supported")
    assert not gpu["sensor"]["has_energy_counter"]


def test_names():
    folder = card(0x744C, revision="0xc8", product_name="")
    write(Path("root/proc/sys/kernel/osrelease"), "6.8.0-45-generic")
    shows(devices("root")[0], name="AMD GPU (1002:744c)", driver="Linux 6.8.0-45-generic", uuid=None)
    write(Path("root/usr/share/libdrm/amdgpu.ids"), "1.0.0\n744C,\tC8,\tThis revision\n744C,\tCC,\tAnother")
    shows(devices("root")[0], name="This revision")
    write(folder / "product_name", "The board's own")
    shows(devices("root")[0], name="The board's own")


def test_mi250x_has_one_power_sensor_for_two_dies():
    node = mi250x("node")
    for index, die in enumerate(node.gpus):
        die.set(power_w=300 + index, utilization_percent=10 * index)
    gpus = devices(node.root)
    assert column(gpus, "utilization_percent") == [0, 10, 20, 30, 40, 50, 60, 70]
    assert column(gpus, "power_w") == [300, None, 302, None, 304, None, 306, None]
    for index, (gpu, die) in enumerate(zip(gpus, node.gpus)):
        shows(gpu, name="AMD Instinct MI250X", architecture="gfx90a", pci=die.pci, uuid=die.uuid)
        assert gpu["sensor"]["key"] == node.gpus[index & ~1].pci and gpu["sensor"]["shared"]
        assert gpu["sensor"]["owner"] == (index % 2 == 0)
    shows(gpus[1], **dict.fromkeys(POWER, "shared_sensor"))


@pytest.mark.parametrize("with_table", [True, False])
@pytest.mark.parametrize("owner", [0, 1])
def test_older_drivers_show_a_power_file_on_both_dies(owner, with_table):
    node = mi250x("node", gpus=2)
    for index, die in enumerate(node.gpus):
        die.has_power = index == owner
        die.set(power_w=410)
        write(die.hwmon / "power1_average", 410 * 10**6 * die.has_power)
        if not with_table:
            (die.folder / "gpu_metrics").unlink()
    gpus = devices(node.root)
    shows(gpus[owner], power_w=410)
    shows(gpus[1 - owner], power_w="shared_sensor")
    assert {gpu["sensor"]["key"] for gpu in gpus} == {node.gpus[owner].pci}


def test_the_second_die_may_come_first_on_the_bus():
    node = mi250x("node", gpus=4)
    for die in node.gpus:
        (die.hwmon / "power1_average").unlink(missing_ok=True)
        die.has_power = not die.has_power
        die.set(power_w=410)
    assert [gpu["sensor"]["key"] for gpu in devices(node.root)] == [node.gpus[n].pci for n in (1, 1, 3, 3)]


@pytest.mark.parametrize("missing", [(0,), (1,), (2,), (5,), (1, 4)])
def test_a_die_without_its_partner_joins_no_other_package(missing):
    node = mi250x("node", gpus=6)
    for index in missing:
        node.gpus[index].lose()
        shutil.rmtree(node.gpus[index].kfd_nodes[0])
    left = [die for die in node.gpus if die.index not in missing]
    owners = [die if die.index & ~1 in missing else node.gpus[die.index & ~1] for die in left]
    gpus = devices(node.root)
    assert [gpu["sensor"]["key"] for gpu in gpus] == [die.pci for die in owners]
    assert column(gpus, "power_w") == [140 if die.has_power else None for die in left]


def test_gpus_come_in_kfds_order_and_not_the_buss():
    node = mi300x("node", gpus=3)
    node.gpus[0].kfd_nodes[0].rename(node.kfd / "topology/nodes/10")
    assert column(devices(node.root), "pci") == [node.gpus[index].pci for index in (1, 2, 0)]


@pytest.mark.parametrize(
    "mode, table", [("CPX", "1.6"), ("DPX", "1.7"), ("QPX", "1.8"), ("CPX", "1.9"), ("DPX", "1.9")]
)
def test_partitions(mode, table):
    node = mi300x("node", gpus=2, table=table, partition=mode, memory_partition="NPS2")
    count = node.partitions
    busy = [5 + 10 * n for n in range(count)]
    node.gpus[1].set(power_w=600, utilization_percent=busy, clock_mhz=[1000 + 100 * n for n in range(8)])
    node.gpus[1].add_process(70001, 3 * GIB, partition=1)
    node.gpus[1].add_process(70002, 2 * GIB, partition=1)

    gpus = devices(node.root)[count:]
    xccs = 8 // count
    assert column(gpus, "partition") == list(range(count))
    assert column(gpus, "utilization_percent") == busy
    assert column(gpus, "clock_hz") == [(950 + 50 * xccs + 100 * xccs * n) * 1e6 for n in range(count)]
    assert column(gpus, "memory_used_bytes") == [0, 5 * GIB] + [0] * (count - 2)
    assert sum(column(gpus, "memory_total_bytes")) == node.model.memory_bytes
    assert [len(gpu["processes"]) for gpu in gpus] == [0, 2] + [0] * (count - 2)
    shows(gpus[0], power_w=600, ecc_corrected_errors=0)
    for gpu in gpus:
        shows(gpu, pci=node.gpus[1].pci, partition_kind=f"{mode} NPS2", temperature_c=44)
    for gpu in gpus[1:]:
        shows(gpu, **dict.fromkeys([*POWER, "link_tx_bytes", "ecc_corrected_errors"], "shared_sensor"))


def test_an_old_table_does_not_pass_the_gpus_utilisation_off_as_a_partitions():
    node = mi300x("node", gpus=1, table="1.5", partition="DPX")
    node.gpus[0].set(utilization_percent=[100, 0])
    for gpu in devices(node.root):
        shows(gpu, utilization_percent="partitioned", throttle_reasons="not_supported", clock_hz=800e6)


def test_mi300a_has_its_memory_from_kfd():
    node = mi300a("node", gpus=1)
    node.gpus[0].add_process(70001, 9 * GIB)
    (gpu,) = devices(node.root)
    shows(gpu, name="AMD Instinct MI300A", memory_total_bytes=128 * GIB, memory_used_bytes=9 * GIB)
    shows(gpu, clock_hz=800e6, pcie_bytes_per_s="not_supported", partition=None, partition_kind=None)


def test_a_job_that_is_given_only_a_second_die():
    node = mi250x("node", gpus=4)
    for index in (0, 1, 2):
        node.gpus[index].deny()
    mine, *others = devices(node.root, "--all", env=node.failing_env())
    shows(mine, index=0, pci=node.gpus[3].pci, power_w="shared_sensor")
    for gpu in others:
        assert gpu["index"] is None and "cgroup" in gpu["hidden_because"]
        assert gpu["processes_absent"] == "no_permission"
    assert [gpu["power_w"] for gpu in others if gpu["pci"] == mine["sensor"]["key"]] == [140]


@pytest.mark.parametrize("allowed", [0, 5])
def test_a_job_that_is_given_one_partition(allowed):
    node = mi300x("node", gpus=2, partition="CPX")
    node.gpus[0].deny()
    node.gpus[1].deny(set(range(8)) - {allowed})
    node.gpus[1].set(power_w=600, utilization_percent=list(range(10, 18)))
    gpus = devices(node.root, "--all", env=node.failing_env())
    assert column(gpus, "index") == [0] + [None] * 8
    shows(gpus[0], pci=node.gpus[1].pci, partition=allowed, utilization_percent=10 + allowed)
    assert gpus[0]["sensor"]["shared"]
    assert sorted(filter(None, column(gpus, "power_w"))) == [140, 600]


def test_a_container_counts_only_the_render_devices_that_it_has():
    node = mi300x("node", gpus=2)
    (node.root / "dev/dri/renderD128").unlink()
    mine, other = devices(node.root, "--all")
    shows(mine, index=0, pci=node.gpus[1].pci)
    assert "/dev/dri/renderD128 is missing" in other["hidden_because"]


def test_a_process_is_on_the_gpus_where_it_has_memory_or_a_queue():
    node = mi300x("node", gpus=2)
    node.gpus[0].add_process(70001, GIB, queues=0)
    node.gpus[0].add_process(70002, 0)
    node.gpus[0].add_process(70003, 2**64 - 4096)
    node.gpus[0].add_process(70004, 0, queues=0)
    first, second = devices(node.root)
    memory = {process["driver_pid"]: process["memory_bytes"] for process in first["processes"]}
    assert memory == {70001: GIB, 70002: 0, 70003: None}
    assert second["processes"] == []


def test_ecc_counts_deferred_errors_as_uncorrected():
    node = mi300x("node", gpus=3)
    for gpu in node.gpus:
        gpu.set(ecc_corrected_errors=12, ecc_uncorrected_errors=1, ecc_deferred_errors=2)
    (node.gpus[1].folder / "ras/umc_err_count").rename(node.gpus[1].folder / "ras/aca_umc")
    write(node.gpus[2].folder / "ras/umc_err_count", "Query currently inaccessible")
    gpus = devices(node.root)
    for gpu in gpus[:2]:
        shows(gpu, ecc_corrected_errors=12, ecc_uncorrected_errors=3)
    shows(gpus[2], ecc_corrected_errors="resetting")


@pytest.mark.parametrize(
    "version, values, reasons",
    [
        ("1.3", dict(throttle_mask=1 << 1 | 1 << 17), ["power", "current"]),
        ("1.3", dict(throttle_mask=1 << 34, hotspot=50), ["thermal"]),
        ("1.3", dict(throttle_mask=1 << 57), ["other"]),
        ("1.3", dict(throttle_mask=1 << 36, throttle_status=2, hotspot=41), []),  # as RDNA 3 always says
        ("1.3", dict(throttle_mask=1 << 36, hotspot=109), ["thermal"]),
        ("1.1", dict(throttle_status=4), ["other"]),
        ("2.0", dict(throttle_status=0), []),
        ("2.4", dict(throttle_mask=1 << 5), ["power"]),
    ],
)
def test_throttle_masks(version, values, reasons):
    card(0x744C, gpu_metrics=amd_tables.pack(version, values))
    shows(devices("root")[0], throttle_reasons=reasons)


@pytest.mark.parametrize("table", ["1.6", "1.8", "1.9"])
def test_throttling_is_the_growth_of_a_residency(table):
    node = mi300x("node", gpus=1, table=table)
    with watching(node.env) as until:
        until(0, throttle_reasons="needs_two_reads")
        for limit in ("thermal", "memory_thermal", "regulator_thermal", "prochot", "power"):
            for limits, reasons in (({limit}, ["power" if limit == "power" else "thermal"]), (set(), [])):
                node.gpus[0].set(throttle=limits)
                node.gpus[0].advance(1)
                until(0, throttle_reasons=reasons)


def test_a_later_apus_throttling_is_the_growth_of_a_residency():
    counts = dict.fromkeys(("prochot", "spl", "fppt", "sppt", "thm_core", "thm_gfx", "thm_soc"), 50)
    folder = card(0x150E, gpu_metrics=amd_tables.pack("3.0", counts))
    with watching({"GPUWHY_SYSROOT": "root"}) as until:
        until(0, throttle_reasons=[])
        write(folder / "gpu_metrics", amd_tables.pack("3.0", counts | {"fppt": 60, "thm_core": 60}))
        until(0, throttle_reasons=["power"])


def test_changes_show_while_watching():
    node = mi300x("node", gpus=1)
    with watching(node.env) as until:
        until(0, power_cap_w=750)
        node.gpus[0].set(power_w=500, power_cap_w=500, memory_used_bytes=GIB, link_rx_bytes_per_s=7 * GIB)
        node.gpus[0].advance(2)
        until(0, energy_j=1_001_000, power_cap_w=500, memory_used_bytes=GIB, link_rx_bytes=14 * GIB)


@pytest.mark.parametrize(
    "number, reason",
    [
        (errno.EPERM, "resetting"),
        (errno.EBUSY, "resetting"),
        (errno.ENODEV, "device_lost"),
        (errno.ETIME, "timed_out"),
        (errno.EIO, "driver_error"),
        (errno.EACCES, "no_permission"),
        (None, "timed_out"),
    ],
)
def test_a_failing_gpu_gives_its_reason_and_comes_back(number, reason):
    node = mi300x("node", gpus=2)
    with watching(node.failing_env()) as until:
        until(0, power_w=140)
        node.gpus[0].fail(number) if number else node.gpus[0].hang()
        until(0, power_w=reason, temperature_c=reason)
        node.gpus[1].set(power_w=333)
        until(1, power_w=333)
        node.gpus[0].recover()
        until(0, power_w=140, power_cap_w=750)


def test_a_gpu_that_leaves_the_bus():
    node = mi250x("node", gpus=4)
    with watching(node.env) as until:
        until(0, power_w=140)
        node.gpus[0].lose()
        until(0, power_w="device_lost", memory_used_bytes="device_lost", memory_total_bytes="device_lost")
        until(2, power_w=140)


def test_a_sleeping_gpu_is_not_woken():
    node = mi250x("node", gpus=2)
    for die in node.gpus:
        die.suspend()
    with watching(node.failing_env()) as until:
        until(0, power_w="asleep", ecc_corrected_errors="asleep", memory_used_bytes=11 * 2**20)
        until(1, power_w="shared_sensor", clock_hz="asleep")
        node.gpus[0].recover()
        until(0, power_w=140, energy_j=1_000_000)


def test_without_a_gpu_it_says_whether_the_driver_is_loaded():
    def outcome():
        (search,) = [search for search in listing("root")["searched"] if search["backend"] == "amdgpu"]
        return search["outcome"]

    write(Path("root/sys/class/drm/card0/device/uevent"), "DRIVER=ast\nPCI_SLOT_NAME=0000:02:00.0")
    assert "not loaded" in outcome()
    write(Path("root/sys/module/amdgpu/initstate"), "live")
    assert "loaded but has no GPU" in outcome()


def captures(kind):
    if not (SAMPLES / "expected.json").exists():
        return [pytest.param(None, None, marks=pytest.mark.skip(reason="needs GPUWHY_TEST_TELEMETRY"))]
    expected = json.loads((SAMPLES / "expected.json").read_text())
    cases = sorted((SAMPLES / kind).iterdir())
    return [pytest.param(case, expected[f"{kind}/{case.name}"], id=case.name) for case in cases]


def unpack(archive, folder):
    with tarfile.open(archive) as files:
        files.extractall(folder, [file for file in files if not re.search("_links|caches", file.name)])


def agrees(gpu, expected):
    """Against values in our units. The captures' publishers cut some to whole numbers."""
    known = {key: value for key, value in expected.items() if value is not None}
    assert len(known) >= 2
    for key, value in known.items():
        whole = 1e6 if key.endswith("_hz") else 1
        assert gpu[key] is not None, (key, gpu["absent"][key])
        assert value in (pytest.approx(gpu[key]), gpu[key] // whole * whole), key


def scaled(value, unit):
    return None if value is None else value * unit


@pytest.mark.parametrize("case, expected", captures("sysfs-amdgpu"))
def test_captured_trees(case, expected):
    unpack(case / "drm.tar.gz", "root/sys/class/drm")
    if os.path.exists("root/sys/class/drm/kfd"):
        os.renames("root/sys/class/drm/kfd", "root/sys/class/kfd/kfd")
    values = expected["values"]
    clocks, power, memory, temps = (values.get(key, {}) for key in ("clockspeed", "power", "vram", "temps"))
    (gpu,) = devices("root")
    ours = dict(
        utilization_percent=values.get("busy_percent", values.get("gpu_busy_percent")),
        clock_hz=scaled(clocks.get("gpu_clockspeed"), 1e6),
        memory_clock_hz=scaled(clocks.get("vram_clockspeed"), 1e6),
        power_w=power.get("average"),
        power_cap_w=power.get("cap_current"),
        memory_total_bytes=memory.get("total", values.get("vram_total")),
        memory_used_bytes=memory.get("used", values.get("vram_used")),
        temperature_c=temps.get("edge", temps.get("1")),
        hotspot_temperature_c=temps.get("junction"),
        memory_temperature_c=temps.get("mem") or None,
    )
    agrees(gpu, ours)
    if temps.get("mem") == 0:
        shows(gpu, memory_temperature_c="not_supported")


@pytest.mark.parametrize("case, expected", captures("gpu-metrics"))
def test_captured_tables(case, expected):
    card(0, gpu_metrics=(case / "gpu_metrics.bin").read_bytes())
    (gpu,) = devices("root")
    raw = {name: value for name, value in expected["derived_raw_fields"].items() if value != 0xFFFF}
    apu = "temperature_gfx" in raw
    ours = dict(
        temperature_c=raw["temperature_gfx"] / 100 if apu else raw["temperature_edge"],
        hotspot_temperature_c=raw.get("temperature_hotspot"),
        memory_temperature_c=raw.get("temperature_mem"),
        power_w=raw["average_socket_power"] / (1000 if apu else 1),
        utilization_percent=raw["average_gfx_activity"] / (100 if raw["version"] == "2.1" else 1),
        memory_activity_percent=raw.get("average_umc_activity"),
        clock_hz=raw.get("current_gfxclk", raw["average_gfxclk_frequency"]) * 1e6,
        memory_clock_hz=raw.get("current_uclk", raw["average_uclk_frequency"]) * 1e6,
    )
    agrees(gpu, ours)
    # The others' values are of whole trees, which test_captured_trees covers.
    if "gpu_load_percent" in (peer := expected["values"]):
        clock = peer["current_gfxclk_mhz"] * 1e6
        agrees(
            gpu,
            dict(
                utilization_percent=peer["gpu_load_percent"], temperature_c=peer["gpu_temp_c"], clock_hz=clock
            ),
        )
        assert ("power" in gpu["throttle_reasons"]) == peer["is_power_throttled"]
        assert ("thermal" in gpu["throttle_reasons"]) == peer["is_temp_throttled"]


@pytest.mark.parametrize("case, expected", captures("kfd-topology"))
def test_captured_topologies(case, expected):
    unpack(case / "topology.tar.gz", "root/sys/class/kfd/kfd/topology")
    gpus, nodes, values = devices("root"), expected["derived_gpu_nodes"], expected["values"]
    assert column(gpus, "pci") == [f"{node['pci']}.0" for node in nodes]
    assert column(gpus, "uuid") == [f"GPU-{int(node['unique_id']):016x}" for node in nodes]
    assert [gpu["partition"] or 0 for gpu in gpus] == [node["low3"] for node in nodes]
    targets = {"90010": "gfx90a", "90402": "gfx942", None: None}
    assert column(gpus, "architecture") == [targets[node["gfx_target_version"]] for node in nodes]
    assert sum(gpu["sensor"]["owner"] for gpu in gpus) == values.get("gpus", values.get("physical_gpus"))
    if size := values.get("node1_mem_bank0_size_in_bytes"):
        shows(gpus[0], memory_total_bytes=size)
