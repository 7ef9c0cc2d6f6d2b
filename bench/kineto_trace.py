"""Writes a made-up PyTorch profiler trace of any size, in the layout and event mix of real ones."""

import random
from pathlib import Path

OPERATOR = """  {{
    "ph": "X", "cat": "cpu_op", "name": "aten::op{kind}", "pid": 4242, "tid": 4242,
    "ts": {ts:.3f}, "dur": {dur:.3f},
    "args": {{
      "External id": {id},"Record function id": 0, "Ev Idx": {id}
    }}
  }},
"""
FRAME = """  {{
    "ph": "X", "cat": "python_function", "name": "model/layer{kind}.py(120): forward",
    "pid": 4242, "tid": 4242, "ts": {ts:.3f}, "dur": {dur:.3f},
    "args": {{
      "Python parent id": {id}, "Python id": {id}, "Ev Idx": {id}
    }}
  }},
"""
LAUNCH = """  {{
    "ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 4242, "tid": 4242,
    "ts": {ts:.3f}, "dur": 4.125,
    "args": {{
      "External id": {id}, "cbid": 211, "correlation": {id}
    }}
  }},
  {{
    "ph": "s", "id": {id}, "pid": 4242, "tid": 4242, "ts": {ts:.3f},
    "cat": "ac2g", "name": "ac2g"
  }},
  {{
    "ph": "X", "cat": "kernel", "name": "{name}", "pid": 0, "tid": 7,
    "ts": {start:.3f}, "dur": {dur:.3f},
    "args": {{
      "External id": {id}, "queued": 0, "device": 0, "context": 1,
      "stream": 7, "correlation": {id},
      "registers per thread": 32, "shared memory": 0,
      "blocks per SM": 4.272727, "warps per SM": 17.090910,
      "grid": [564, 1, 1], "block": [128, 1, 1],
      "est. achieved occupancy %": 27
    }}
  }},
  {{
    "ph": "f", "id": {id}, "pid": 0, "tid": 7, "ts": {start:.3f},
    "cat": "ac2g", "name": "ac2g", "bp": "e"
  }},
"""


def write_trace(path: Path, size: int) -> int:
    """Returns the number of kernels."""
    chance = random.Random(1)
    names = [
        f"void lib::kernel{kind}<{'lib::Functor<float>, ' * (kind % 12)}int>(float*)" for kind in range(300)
    ]
    count = written = 0
    with path.open("w") as file:
        file.write('{\n  "schemaVersion": 1,\n  "traceEvents": [\n')
        while written < size:
            count += 1
            now, kind = 4e12 + 50 * count + chance.random(), chance.randrange(len(names))
            nested = [
                template.format(kind=kind, id=count, ts=now + depth, dur=30 - 2 * depth)
                for depth, template in enumerate([FRAME] * 3 + [OPERATOR] * 3)
            ]
            launch = LAUNCH.format(
                name=names[kind], id=count, ts=now + 8, start=now + 15, dur=40 * chance.random()
            )
            written += file.write("".join(nested) + launch)
        file.write('  {"name": "Record Window End", "ph": "i"}\n  ]\n}\n')
    return count
