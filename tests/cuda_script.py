"""Scripts for the stand-in CUDA."""

from pathlib import Path

from replay import line
from support import BUILD, by_name, calls, record

REPLAY = BUILD / "tests/bin/cuda_replay"
STAND_IN_CUPTI = BUILD / "tests/lib/cuda/lib64/libcupti.so.12"
US, MS = 1000, 1_000_000
NEVER, UNKNOWN = -1, -2


class Script:
    """One thread's calls, one after another, with each stream's work in order behind them."""

    def __init__(self):
        self.lines, self.now, self.correlation, self.busy_until = [], 0, 0, {}

    def add(self, kind, name="-", ns=0, **more):
        self.lines.append(line(kind, self.now, self.now + ns, name, **more))
        return self

    def call(self, name, ns=5 * US, status=0, **more):
        self.correlation += 1
        end = NEVER if ns is None else self.now + ns
        self.lines.append(line("call", self.now, end, name, self.correlation, graph=status, **more))
        self.now += (ns or 0) + US
        return self

    def work(self, name, ns=100 * US, kind="kernel", stream=7, **more):
        start = max(self.now, self.busy_until.get(stream, 0))
        times = {NEVER: (start, NEVER), UNKNOWN: (UNKNOWN, 0)}.get(ns, (start, start + ns))
        self.lines.append(line(kind, *times, name, self.correlation, stream=stream, **more))
        self.busy_until[stream] = max(start, times[1])
        return self

    def launch(self, name, ns=100 * US, through="cudaLaunchKernel", **more):
        return self.call(through).work(name, ns, **more)

    def wait(self, name="cudaDeviceSynchronize", stream=None):
        until = max(self.busy_until.values()) if stream is None else self.busy_until[stream]
        return self.call(name, max(until - self.now, 0) + 2 * US, stream=stream or 0)

    def pause(self, ns):
        self.now += ns
        return self

    def command(self):
        Path("script").write_text("".join(self.lines))
        return REPLAY, "script"

    def record(self, *options, **environment):
        return record(*self.command(), options=options, env=environment)


def every_kind_of_record():
    script = (
        Script()
        .call("cudaGetDevice")
        .call("cudaMalloc", size=4096)
        .call("cudaMalloc", status=2, size=1 << 50)
    )
    script.add("overhead", ns=3 * MS, registers=1).call("cuModuleLoadData", 4 * MS)
    script.add("overhead", ns=7 * US, registers=2 << 16).add("overhead", ns=MS, registers=1 << 16)
    script.launch("_Z4axpyIfEvPT_", grid=(70000, 2, 3), block=(128, 4, 1), registers=40, shared=4097)
    script.launch("triton_fused", through="cuLaunchKernel").launch("clustered", through="cudaLaunchKernelExC")
    script.call("cudaGraphLaunch").work("node", graph=5).work("node", graph=5)
    for size, name in enumerate(["HtoD (Pinned", "HtoA", "DtoH", "DtoD", "AtoD", "PtoP", "HtoH"]):
        script.launch(f"Memcpy {name}", kind="copy", through="cudaMemcpyAsync", size=1 << size)
    script.launch("Memset", kind="fill", through="cudaMemsetAsync", size=1 << 33)
    for counter, value in [(1, 1 << 20), (2, 1 << 21), (3, 0x400123), (3, 0x400456), (4, 17)]:
        script.add("counter", ns=10 * US, registers=counter, size=value)
    return script.wait()


def assert_every_kind_arrived(data):
    assert data["warnings"] == [] and data["stdout"] == "done\n"
    assert calls(data["kernels"]) == {
        "void axpy<float>(float*)": 1,
        "triton_fused": 1,
        "clustered": 1,
        "node": 2,
    }
    axpy = by_name(data["kernels"])["void axpy<float>(float*)"]
    shape = [axpy[key] for key in ("total_ns", "grid", "block", "registers", "shared_bytes")]
    assert shape == [100 * US, [70000, 2, 3], [128, 4, 1], 40, 4097]
    sizes = {row["direction"]: row["bytes"] for row in data["copies"]}
    assert sizes == {
        "h2d": 3 + (1 << 20),
        "d2h": 4 + (1 << 21),
        "d2d": 24,
        "p2p": 32,
        "h2h": 64,
        "fill": 1 << 33,
    }
    assert data["counts"] == [
        {"name": "unified memory: GPU page faults", "count": 17},
        {"name": "unified memory: CPU page faults", "count": 2},
    ]
    api = by_name(data["api"])
    assert calls(data["api"]) == {
        "cudaMalloc": 2,
        "cuModuleLoadData": 1,
        "(JIT compilation)": 1,
        "cudaLaunchKernel": 1,
        "cuLaunchKernel": 1,
        "cudaLaunchKernelExC": 1,
        "cudaGraphLaunch": 1,
        "cudaMemcpyAsync": 7,
        "cudaMemsetAsync": 1,
        "cudaDeviceSynchronize": 1,
    }
    assert (api["cudaMalloc"]["bytes"], api["cudaMalloc"]["failed"]) == (4096, 1)
    assert ("startup", "(JIT compilation)", 3 * MS) in [
        (r["cause"], r["activity"], r["ns"]) for r in data["idle"]
    ]
    assert data["overhead"]["vendor_ns"] == {"low": 7 * US, "high": None}
