"""GPU telemetry and energy from inside a program, on NVIDIA and AMD alike.

with gpuwhy.Monitor(0) as gpu:
    with gpu.measure("decode") as window:
        window.count(tokens=generate())
    print(window.energy_j, window.energy_uncertainty_j, window.per("tokens"))
"""

from ._library import Error, LibraryError, NoDeviceError, UnavailableError
from ._metrics import Absence, Metric, Reading, metrics
from ._monitor import Monitor, Process, device_count
from ._regions import count, mark, region, start, stop
from ._window import Energy, Window

__all__ = [
    "Absence",
    "Energy",
    "Error",
    "LibraryError",
    "Metric",
    "Monitor",
    "NoDeviceError",
    "Process",
    "Reading",
    "UnavailableError",
    "Window",
    "count",
    "device_count",
    "mark",
    "metrics",
    "region",
    "start",
    "stop",
]
