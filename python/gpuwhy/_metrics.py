"""The library's table of metrics, and their values."""

from __future__ import annotations

import ctypes
import functools
import itertools
from typing import NamedTuple

from ._library import CMetric, CValue, Handle, decode, encode, library


class Metric(NamedTuple):
    key: str
    unit: str
    kind: str  # "gauge", "counter" or "flags"
    meaning: str


class Absence(NamedTuple):
    reason: str  # such as "no_permission"
    explanation: str


class Reading:
    """One GPU at one time. A metric is None if it was not asked for, or for the reason in `absent`."""

    # For type checkers only: the names come from the library.
    power_w: float | None
    energy_j: float | None
    power_cap_w: float | None
    utilization_percent: float | None
    memory_used_bytes: int | None
    memory_total_bytes: int | None
    memory_activity_percent: float | None
    temperature_c: float | None
    hotspot_temperature_c: float | None
    memory_temperature_c: float | None
    clock_hz: float | None
    max_clock_hz: float | None
    memory_clock_hz: float | None
    throttle_reasons: tuple[str, ...] | None
    pcie_tx_bytes: int | None
    pcie_rx_bytes: int | None
    pcie_tx_bytes_per_s: float | None
    pcie_rx_bytes_per_s: float | None
    pcie_bytes_per_s: float | None
    link_tx_bytes: int | None
    link_rx_bytes: int | None
    link_tx_bytes_per_s: float | None
    link_rx_bytes_per_s: float | None
    ecc_corrected_errors: int | None
    ecc_uncorrected_errors: int | None
    sm_active_percent: float | None
    sm_occupancy_percent: float | None
    tensor_active_percent: float | None
    fp64_active_percent: float | None
    fp32_active_percent: float | None
    fp16_active_percent: float | None
    memory_bandwidth_percent: float | None

    def __init__(self, values: dict[str, object], absent: dict[str, Absence]) -> None:
        vars(self).update(dict.fromkeys(_table()), **values)
        self._keys = tuple(values)
        self.absent = absent

    def as_dict(self) -> dict[str, object]:
        """The metrics that were asked for, fit for JSON."""
        return {key: getattr(self, key) for key in self._keys}

    def __repr__(self) -> str:
        shown = (f"{key}={value!r}" for key, value in self.as_dict().items() if value is not None)
        return f"Reading({', '.join(shown)})"


@functools.lru_cache(maxsize=None)
def _table() -> dict[str, Metric]:
    table = {}
    entry = ctypes.POINTER(CMetric)()
    for index in itertools.count():
        library().gpuwhy_metric_at(index, entry)
        if not entry:
            break
        metric = Metric(*(decode(getattr(entry.contents, field)) for field in Metric._fields))
        table[metric.key] = metric
    return table


def metrics() -> list[Metric]:
    """All that gpuwhy can read, on some GPU."""
    return list(_table().values())


@functools.lru_cache(maxsize=None)
def _throttle_key(bit: int) -> str:
    key = ctypes.c_char_p()
    library().gpuwhy_throttle_key(bit, key)
    return decode(key.value or b"other")


def _convert(metric: Metric, value: float) -> object:
    if metric.kind == "flags":
        return tuple(_throttle_key(bit) for bit in range(32) if int(value) >> bit & 1)
    return int(value) if metric.unit in ("B", "") else value


def read(monitor: Handle, keys: tuple[str, ...]) -> Reading:
    keys = keys or tuple(_table())
    raw = (CValue * len(keys))()
    library().gpuwhy_monitor_read(monitor, (ctypes.c_char_p * len(keys))(*map(encode, keys)), len(keys), raw)
    values = {key: None if it.absence else _convert(_table()[key], it.value) for key, it in zip(keys, raw)}
    absent = {
        key: Absence(decode(it.absence), decode(it.explanation)) for key, it in zip(keys, raw) if it.absence
    }
    return Reading(values, absent)
