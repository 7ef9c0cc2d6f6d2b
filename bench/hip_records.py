"""Our share of a rocprofiler-sdk record, and of the callbacks around a launch, on the stand-in SDK."""

import os
import statistics
import sys
from collections.abc import Iterator

from common import BUILD, GPUWHY, Row, take_turns

LAUNCHES = 100_000  # few enough that none is dropped, which would be faster
PROGRAM = f"""
import ctypes
ctypes.CDLL("{BUILD}/tests/lib/rocm/libamdhip64.so").fake_hip_play(b"/dev/null")
results = (ctypes.c_double * 4)()
ctypes.CDLL("{BUILD}/tests/lib/rocm/librocprofiler-sdk.so").fake_sdk_measure({LAUNCHES}, results)
print("result", *results)
"""


def measure() -> Iterator[Row]:
    os.environ["ROCPROFILER_KFD_TOPOLOGY"] = "stand-in"
    (runs,) = take_turns(
        7, [GPUWHY, "run", "-o", "runs", "--trace", "hip", "--", sys.executable, "-c", PROGRAM]
    )
    del os.environ["ROCPROFILER_KFD_TOPOLOGY"]
    record, launch, copying, clock = (
        statistics.median(run.result(index) for run in runs) for index in range(4)
    )
    yield Row("HIP, one kernel record", "ns", record, "copying it", copying, "50 ns", lambda a, b: a <= 50)
    yield Row(
        "HIP, the callbacks of one launch",
        "ns",
        launch,
        "reading the clock in them",
        clock,
        "50 ns more for each of its 2 records",
        lambda a, b: a - b <= 100,
    )
