"""torch_loop.py runtime|plain|profiled: 100 kernels of one kind, under torch.profiler or not."""

import sys

import torch


def loop(values):
    torch.cuda.nvtx.range_push("loop")
    for _ in range(100):
        values.sin_()
    torch.cuda.nvtx.range_pop()
    torch.cuda.synchronize()


def main(mode):
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU")
    if mode == "runtime":
        print("hip" if torch.version.hip else "cuda")
        return
    values = torch.zeros(1 << 20, device="cuda")
    if mode == "plain":
        loop(values)
        return
    kinds = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=kinds) as profile:
        loop(values)
    profile.export_chrome_trace("torch.json")


if __name__ == "__main__":
    main(sys.argv[1])
