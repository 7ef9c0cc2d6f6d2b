"""Energy from real nvidia-smi power logs against an external meter on the same card. -s prints the errors."""

import bisect
import csv
import itertools
import os
import statistics
import struct
from datetime import datetime
from pathlib import Path

import pytest
from support import BUILD, ROOT, shell, succeeded

CAPTURES = (
    Path(os.environ.get("GPUWHY_TEST_TELEMETRY", ROOT.parent / "shared/data/telemetry")) / "power-series"
)
pytestmark = pytest.mark.skipif(not CAPTURES.is_dir(), reason=f"needs the captures in {CAPTURES}")

MS = 10**6
# The update period and averaging time that the NVML back end gives these chips.
SENSORS = {
    "a100-step": (101 * MS, 25 * MS),
    "a100-square-wave": (101 * MS, 25 * MS),
    "rtx3090-step": (101 * MS, 1000 * MS),
    "k40m-step": (101 * MS, 100 * MS),
}


def logged_power(capture):
    with (CAPTURES / capture / "gpudata.csv").open() as file:
        for row in csv.DictReader(file, skipinitialspace=True):
            if row["power.draw [W]"]:
                moment = datetime.strptime(row["timestamp"] + " +0100", "%Y/%m/%d %H:%M:%S.%f %z")
                yield round(moment.timestamp() * 1000) * MS, float(row["power.draw [W]"].split()[0])


class ExternalMeter:
    """Samples of a wrapping tick count, and of the voltage and current on four rails."""

    def __init__(self, capture):
        start_ns = int((CAPTURES / capture / "PMD_start_ts.txt").read_text()) * 1000 - 50 * MS
        samples = list(struct.iter_unpack("<H8h", (CAPTURES / capture / "PMD_data.bin").read_bytes()))
        self.times, self.totals = [start_ns], [0.0]
        for before, (ticks, *raw) in zip(samples, samples[1:]):
            ns = round((ticks - before[0]) % 2**16 / 2933.5 * MS)
            steps = sum(max(volts >> 4, 0) * max(amps >> 4, 0) for volts, amps in zip(raw[::2], raw[1::2]))
            self.times.append(self.times[-1] + ns)
            self.totals.append(self.totals[-1] + steps * 0.007568 * 0.0488 * ns / 1e9)

    def joules(self, begin, end):
        return (
            self.totals[bisect.bisect_left(self.times, end)]
            - self.totals[bisect.bisect_left(self.times, begin)]
        )


def our_energy(capture, readings, windows):
    lines = [f"power {at} {watts}\n" for at, watts in readings] + [f"window {a} {b}\n" for a, b in windows]
    result = succeeded(shell(BUILD / "tests/bin/replay_power", *SENSORS[capture], input="".join(lines)))
    return [tuple(map(float, line.split())) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("capture", SENSORS)
def test_the_meter_lies_within_our_bounds(capture):
    meter, log = ExternalMeter(capture), list(logged_power(capture))
    first, last = max(log[0][0], meter.times[0]), min(log[-1][0], meter.times[-1])
    # Every row, and every 100 ms as `run` would have read it.
    sparse = [next(rows) for _, rows in itertools.groupby(log, lambda row: row[0] // (100 * MS))]
    for readings, length in itertools.product((log, sparse), (last - first, 5000 * MS, 1000 * MS, 50 * MS)):
        windows = [(at, at + length) for at in range(first, last - length + 1, 37 * MS)]
        truths = [meter.joules(*window) for window in windows]
        ours = our_energy(capture, readings, windows)
        errors = [joules / truth - 1 for truth, (joules, *_) in zip(truths, ours)]
        outside = [truth for truth, (_, low, high, _) in zip(truths, ours) if not low <= truth <= high]
        print(
            f"{capture}, {len(readings)} readings, {len(windows)} windows of {length / 1e9:.2f} s: error "
            f"{statistics.median(map(abs, errors)):.1%} median, {max(errors, key=abs):+.1%} worst; bounds",
            *(f"{statistics.median(row[i] / row[0] - 1 for row in ours):+.0%}" for i in (1, 2)),
            f"; {len(outside)} outside",
        )
        assert len(ours) == len(windows)
        if length == 50 * MS:
            assert all(too_short for *_, too_short in ours)
        if length >= 5000 * MS:
            assert not any(too_short for *_, too_short in ours)
        if length == last - first:
            assert abs(errors[0]) <= 0.05 + 5 * (length / 1e9) / truths[0]
        assert not outside


def test_a_sensor_that_froze_gives_no_energy():
    log = list(logged_power("stuck-sensor"))
    lines = [f"power {at} {watts}\n" for at, watts in log] + [f"window {log[0][0]} {log[-1][0]}\n"]
    result = shell(BUILD / "tests/bin/replay_power", 101 * MS, 25 * MS, input="".join(lines))
    assert (result.returncode, result.stderr) == (1, "stuck_sensor")
