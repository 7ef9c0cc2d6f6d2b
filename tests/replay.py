"""Turns a PyTorch profiler trace into a script for the stand-in CUDA and HIP, and compares the reports.

tests/fakes/replay/script.h describes the script.
"""

import gzip
import json
import os
from decimal import Decimal
from pathlib import Path

import pytest
from support import ROOT, by_name

TRACES = Path(os.environ.get("GPUWHY_TEST_TRACES", ROOT.parent / "shared/data/traces"))
WORK = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "fill"}
GPU_TIME = ("span_ns", "compute_ns", "exposed_comm_ns", "exposed_copy_ns", "idle_ns")


def real_trace(folder):
    found = sorted(TRACES.glob(f"kineto/{folder}/*.json.gz"))
    return found[0] if found else pytest.skip("needs real traces; set GPUWHY_TEST_TRACES")


def line(kind, start, end, name, correlation=0, thread=0, device=0, stream=0, size=0, **shape):
    """One line of a script. Times are nanoseconds from its beginning."""
    launch = [*shape.get("grid", (0, 0, 0)), *shape.get("block", (0, 0, 0))]
    launch += [shape.get("registers", 0), shape.get("shared", 0), shape.get("graph", 0)]
    return (
        " ".join(map(str, (kind, start, end, correlation, thread, device, stream, size, *launch, name)))
        + "\n"
    )


def write_script(trace, path):
    events = json.load(gzip.open(trace), parse_float=Decimal)["traceEvents"]
    kinds = {**WORK, "cuda_runtime": "call", "cuda_driver": "call"}
    events = [event for event in events if event.get("ph") == "X" and event.get("cat") in kinds]
    origin = min(event["ts"] for event in events)
    with open(path, "w") as script:
        for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
            args, kind = event.get("args", {}), kinds[event["cat"]]
            start = round((event["ts"] - origin) * 1000)
            script.write(
                line(
                    kind,
                    start,
                    start + round(event["dur"] * 1000),
                    event["name"],
                    correlation=args.get("correlation", 0),
                    thread=event["tid"] if kind == "call" else 0,
                    device=0 if kind == "call" else args.get("device", event["pid"]),
                    stream=0 if kind == "call" else args.get("stream", event["tid"]),
                    size=args.get("bytes", args.get("size", 0)),
                    grid=args.get("grid", (0, 0, 0)),
                    block=args.get("block", (0, 0, 0)),
                    registers=args.get("registers per thread", 0),
                    shared=args.get("shared memory", 0),
                    graph=args.get("graph id", 0),
                )
            )


def columns(rows, keys, name="name"):
    return {key: {column: row[column] for column in keys} for key, row in by_name(rows, name).items()}


def assert_same_report(replayed, imported):
    """All that a trace of calls and GPU work determines. The replay must be recorded with all-calls."""
    assert replayed["kernels"] and replayed["warnings"] == []
    kernel = ("calls", "total_ns", "min_ns", "max_ns", "grid", "block")
    assert columns(replayed["kernels"], kernel) == columns(imported["kernels"], kernel)
    assert replayed["copies"] == imported["copies"]
    assert columns(replayed["api"], ("calls", "total_ns")) == columns(imported["api"], ("calls", "total_ns"))
    assert replayed["waits"] == imported["waits"]
    ours, theirs = (
        [[gpu[key] for key in GPU_TIME] for gpu in data["ranks"][0]["gpus"]] for data in (replayed, imported)
    )
    assert ours == theirs
