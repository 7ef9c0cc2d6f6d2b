"""stalls.py [gpu]: Python with known stalls, for any version. The tests find lines by the comments."""

import ctypes
import os
import sys
import threading
import time

STALL = 0.3


def warm_up():
    time.sleep(STALL)  # warm_up


def augment(end):  # augment
    total = 0
    while time.monotonic() < end:
        total += sum(value * value for value in range(1000))
    return total


class Shards:
    def __init__(self, name):
        os.mkfifo(name)
        with open(name, "r+b", buffering=0) as file:
            threading.Timer(STALL, os.write, (file.fileno(), b"x")).start()
            self.first = next(load_batch(file))
        os.unlink(name)


def load_batch(file):
    # A line table stores a long step, such as the one over this statement, in another form.
    unused = [
        file,
        file,
        file,
    ]
    yield unused[0].read(1)  # load_batch


def prüfen_数据(regions):
    regions.gpuwhy_mark(b"worker")
    time.sleep(STALL)  # worker


def gpu_work():
    import pyopencl as cl

    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    kernel = cl.Program(queue.context, "kernel void nothing() {}").build().nothing
    return lambda: kernel(queue, (1,), (1,)).wait()


def main():
    warm_up()
    regions = ctypes.CDLL(os.environ["LIBGPUWHY"])
    regions.gpuwhy_mark(b"main")
    worker = threading.Thread(target=prüfen_数据, args=(regions,))
    worker.start()
    worker.join()  # join
    launch = gpu_work() if "gpu" in sys.argv else lambda: None
    launch()
    augment(time.monotonic() + STALL)
    launch()
    Shards("shard_17.bin")
    launch()


main()
