"""The headlines that the programs here should give, for the end-to-end and rig tests."""

from pathlib import Path

CPP = Path(__file__).with_name("stalls.cpp")
SCRIPT = Path(__file__).with_name("stalls.py")


def place(function, source, mark=None):
    """The function, at the line that ends with the comment `mark`."""
    ending = f"  {'#' if source == SCRIPT else '//'} {mark or function}"
    lines = source.read_text(encoding="utf-8").splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(ending)]
    return f"{function} ({source.name}:{number})"


SMOOTH = place("smooth", CPP)
READ = "read shard_*.bin, in " + place("load_batch", CPP)
DOZE = "sleep, in " + place("doze", CPP)

PYTHON_BUSY = place("augment", SCRIPT)
PYTHON_READ = "read shard_*.bin, in " + place("load_batch", SCRIPT)
PYTHON_STATES = {
    "sleep, in " + place("warm_up", SCRIPT): "blocked",
    "sleep, in " + place("prüfen_数据", SCRIPT, "worker"): "blocked",
    "wait for another thread, in " + place("main", SCRIPT, "join"): "blocked",
    PYTHON_BUSY: "running",
    PYTHON_READ: "blocked",
}


def states(data):
    return {row["activity"]: row["state"] for row in data["samples"]}
