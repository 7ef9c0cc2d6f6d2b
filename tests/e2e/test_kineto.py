"""PyTorch profiler traces: one made up to be checked by hand, and real ones where they are at hand."""

import gzip
import json
import os
from pathlib import Path

import pytest
from support import (
    FIXTURES,
    ROOT,
    by_name,
    calls,
    gpuwhy,
    report,
    shell,
    succeeded,
    total_calls,
    warned,
    GPUWHY,
)

SMALL = FIXTURES / "kineto/small.json"
SAMPLES = Path(os.environ.get("GPUWHY_TEST_TRACES", ROOT.parent / "shared/data/traces"))
TABLES = ("findings", "kernels", "copies", "api", "waits", "idle", "regions", "devices")


def tables(data):
    return {name: data[name] for name in TABLES} | {"gpus": [rank["gpus"] for rank in data["ranks"]]}


def small(rank=None):
    trace = json.loads(SMALL.read_text())
    if rank is not None:
        trace["distributedInfo"] = {"rank": rank, "world_size": 2}
    return trace


def real_samples():
    if not (SAMPLES / "expected.json").exists():
        reason = "needs the real traces; set GPUWHY_TEST_TRACES to their folder"
        return [pytest.param(None, None, marks=pytest.mark.skip(reason=reason))]
    samples = json.loads((SAMPLES / "expected.json").read_text())["samples"]
    return [
        pytest.param(SAMPLES / name, sample["computed"], id=name)
        for name, sample in samples.items()
        if name.startswith("kineto/")
    ]


def test_the_small_trace():
    data = report(SMALL)
    assert (data["schema"], data["run"]["status"], data["run"]["wall_ns"], data["warnings"]) == (
        1,
        "imported",
        1_000_000,
        [],
    )
    shapes = [
        [row.pop(key) for key in ("grid", "block", "registers", "shared_bytes")] for row in data["kernels"]
    ]
    assert shapes[0] == [[8, 16, 1], [128, 1, 1], None, None]
    assert data["kernels"] == [
        {
            "name": "gemm",
            "calls": 2,
            "total_ns": 300_001,
            "mean_ns": 150_000,
            "min_ns": 100_001,
            "max_ns": 200_000,
        },
        {
            "name": "ncclKernel_AllReduce",
            "calls": 1,
            "total_ns": 150_000,
            "mean_ns": 150_000,
            "min_ns": 150_000,
            "max_ns": 150_000,
        },
    ]
    assert [(row["direction"], row["bytes"], row["total_ns"]) for row in data["copies"]] == [
        ("h2d", 4096, 20_000),
        ("fill", 512, 5_000),
    ]
    (gpu,) = data["ranks"][0]["gpus"]
    expected = {"startup_ns": 30_000, "span_ns": 770_001, "tail_ns": 199_999, "compute_ns": 305_001}
    expected |= {"exposed_comm_ns": 100_000, "exposed_copy_ns": 20_000, "idle_ns": 345_000}
    assert {key: gpu[key] for key in expected} == expected
    assert data["waits"][0]["on"] == [
        {"name": "gemm", "ns": 175_000},
        {"name": "ncclKernel_AllReduce", "ns": 125_000},
    ]
    assert {row["name"]: row["gpu_ns"] for row in data["regions"]} == {
        "ProfilerStep#1": 475_001,
        "forward": 205_000,
        "load": 0,
    }
    assert data["idle"][0] == {
        "cause": "host",
        "region": "load",
        "activity": "aten::stack",
        "sampled": False,
        "ns": 250_000,
    }
    assert [(device["vendor"], device["name"]) for device in data["devices"]] == [("nvidia", "Example GPU")]


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return [reversed_keys(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: b"\xef\xbb\xbf" + text, id="bom"),
        pytest.param(lambda text: text.replace(b"\n", b"\r\n"), id="crlf"),
        pytest.param(gzip.compress, id="gzip"),
        pytest.param(lambda text: gzip.compress(text[:999]) + gzip.compress(text[999:]), id="gzip-members"),
        pytest.param(lambda text: json.dumps(small(), separators=(",", ":")).encode(), id="compact"),
        pytest.param(
            lambda text: json.dumps(reversed_keys(small()), indent="\t").encode(), id="reordered-keys"
        ),
        pytest.param(
            lambda text: json.dumps({**small(), "traceEvents": small()["traceEvents"][::-1]}).encode(),
            id="reordered-events",
        ),
        pytest.param(
            lambda text: json.dumps({"notes": "x" * 3_000_000, **small()}).encode(), id="long-preamble"
        ),
    ],
)
def test_a_trace_reads_the_same_however_it_was_saved(save):
    Path("trace").write_bytes(save(SMALL.read_bytes()))
    assert (tables(report("trace")), report("trace")["warnings"]) == (tables(report(SMALL)), [])


def test_a_pipe():
    result = succeeded(shell(GPUWHY, "report", "/dev/stdin", "--format", "json", input=SMALL.read_text()))
    assert tables(json.loads(result.stdout)) == tables(report(SMALL))


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_trace_cut_short_gives_its_whole_events(pack):
    event = {"ph": "X", "cat": "kernel", "name": "k", "dur": 1}
    whole = pack(
        json.dumps({"traceEvents": [{**event, "ts": number**2} for number in range(20000)]}).encode()
    )
    Path("trace").write_bytes(whole[: len(whole) // 2])
    data = report("trace")
    assert 8000 < total_calls(data["kernels"]) < 12000 and warned(data, "cut short")


def test_a_malformed_event_costs_only_itself():
    text = (
        SMALL.read_bytes()
        .replace(b'"ncclKernel_AllReduce"', b'"an "unescaped quote"')
        .replace(b'"forward"', b'"for\tw\xffard"')
    )
    Path("trace").write_bytes(text.replace(b'"dur": 5,', b'"dur": -5,'))
    data = report("trace")
    assert calls(data["kernels"]) == {"gemm": 2} and "for w\ufffdard" in by_name(data["regions"])
    assert data["overhead"]["dropped"] == 2 and warned(data, "left out 2 events")


def test_endless_nesting_is_refused():
    Path("trace").write_bytes(gzip.compress(b'{"traceEvents": [{"args": ' + b"[" * 70_000_000, 1))
    result = gpuwhy("report", "trace")
    assert result.returncode == 2 and "64 MiB" in result.stderr


def test_a_folder_of_ranks():
    os.mkdir("traces")
    Path("traces/a.json").write_text(json.dumps(small(rank=1)))
    for name, pack in (("b.json", bytes), ("b.json.gz", gzip.compress)):
        Path("traces", name).write_bytes(pack(json.dumps(small(rank=0)).encode()))
    Path("traces/slurm.out").write_text("a log\n")
    data = report("traces")
    assert ([rank["rank"] for rank in data["ranks"]], calls(data["kernels"])["gemm"], data["warnings"]) == (
        [0, 1],
        4,
        [],
    )

    Path("traces/c.json").write_text("")
    Path("traces/d.json").write_text(json.dumps(small(rank=1)))
    assert warned(report("traces"), "c.json is empty") and warned(
        report("traces"), "more than one file is rank 1"
    )


def test_export_twice_gives_two_runs():
    for _ in range(2):
        summary = json.loads(
            succeeded(gpuwhy("export", SMALL, "--to", "gpuwhy", "-o", "out", "--format", "json")).stdout
        )
    assert (summary["path"], sorted(os.listdir("out"))) == ("out/small.2", ["small", "small.2"])
    assert tables(report("out")) == tables(report(SMALL)) and report("out")["run"]["status"] == "imported"


@pytest.mark.parametrize("folder, expected", real_samples())
def test_real_traces(folder, expected):
    data = report(folder)
    copies = {row["direction"]: row["calls"] for row in data["copies"]}
    assert len(data["ranks"]) == expected["ranks"]
    assert total_calls(data["kernels"]) == expected["kernel_count"]
    assert sum(row["total_ns"] for row in data["kernels"]) == expected["kernel_total_ns"]
    assert (copies.pop("fill", 0), sum(copies.values())) == (expected["memset_count"], expected["copy_count"])
    assert expected.get("top_kernel", {}).items() <= (data["kernels"] or [{}])[0].items()
    for rank, wanted in zip(data["ranks"], expected.get("per_rank", [expected])):
        assert rank["rank"] == wanted.get("rank", rank["rank"])
        if timeline := wanted.get("timeline_ns"):
            (gpu,) = rank["gpus"]
            ours = [gpu[f"{key}_ns"] for key in ("span", "compute", "exposed_comm", "exposed_copy", "idle")]
            assert ours == [
                timeline[key] for key in ("total", "computation", "exposed_comm", "exposed_memcpy", "idle")
            ]
    assert all(sum(part["ns"] for part in wait["on"]) <= wait["total_ns"] for wait in data["waits"])
    assert data["overhead"]["dropped"] == 0
    assert (
        max(map(len, succeeded(gpuwhy("report", folder)).stdout.splitlines()[1:])) <= 100 or data["warnings"]
    )

    succeeded(gpuwhy("export", folder, "--to", "gpuwhy", "-o", "out"))
    assert tables(report("out")) == tables(data) and report("out")["warnings"] == data["warnings"]


def test_a_time_of_zero_is_unknown_unless_the_trace_begins_there():
    trace = small()
    unknown = {"ph": "X", "cat": "kernel", "name": "unknown", "ts": 0, "dur": 0}
    Path("epoch").write_text(json.dumps({**trace, "traceEvents": [unknown, *trace["traceEvents"]]}))
    assert tables(report("epoch")) == tables(report(SMALL)) and report("epoch")["overhead"]["dropped"] == 1
    Path("shifted").write_text(json.dumps([unknown, {**unknown, "ts": 5}]))
    assert calls(report("shifted")["kernels"]) == {"unknown": 2}
