"""OpenCL scenarios for the end-to-end tests: opencl_cases.py CASE. Each checks its own results."""

import ctypes
import os
import signal
import sys
import threading
import time

import numpy as np
import pyopencl as cl
import pyopencl.array

SOURCE = """
kernel void add_one(global float* x) { x[get_global_id(0)] += 1; }
kernel void spin(global float* x, int n) {
  float v = x[get_global_id(0)];
  for (int i = 0; i < n; ++i) v = v * 0.999f + 0.001f;
  x[get_global_id(0)] = v;
}
"""
COUNT = 1024
BYTES = 4 * COUNT


def devices():
    found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    return [device for device in found if device.type & cl.device_type.GPU] or found


class Rig:
    def __init__(self, device=None, properties=0):
        self.context = cl.Context([device or devices()[0]])
        self.queue = cl.CommandQueue(self.context, properties=properties)
        self.program = cl.Program(self.context, SOURCE).build()
        self.buffer = self.new_buffer()
        self.kernel = self.program.add_one

    def new_buffer(self):
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=np.zeros(COUNT, np.float32))

    def add_one(self, **options):
        return self.kernel(self.queue, (COUNT,), (64,), self.buffer, **options)

    def spin(self, rounds=2_000_000):
        return self.program.spin(self.queue, (1,), (1,), self.buffer, np.int32(rounds))

    def read(self):
        host = np.empty(COUNT, np.float32)
        cl.enqueue_copy(self.queue, host, self.buffer)
        return host


def regions_api():
    return ctypes.CDLL(os.environ["LIBGPUWHY"])


def array_sum():
    queue = Rig().queue
    x = pyopencl.array.to_device(queue, np.ones(100_000, np.float32))
    assert pyopencl.array.sum(x * 2 + x).get() == 300_000


def copies():
    rig = Rig()
    queue, other = rig.queue, rig.new_buffer()
    cl.enqueue_copy(queue, rig.buffer, np.ones(COUNT, np.float32))
    cl.enqueue_copy(queue, other, rig.buffer, byte_count=1000)
    cl.enqueue_fill_buffer(queue, other, np.float32(7), 0, 256)
    corner = np.empty(64, np.uint8)
    cl.enqueue_copy(
        queue, corner, rig.buffer, buffer_origin=(0, 0, 0), host_origin=(0, 0, 0), region=(16, 2, 2)
    )
    mapped, _ = cl.enqueue_map_buffer(
        queue, rig.buffer, cl.map_flags.READ | cl.map_flags.WRITE, 0, 8, np.float32
    )
    mapped[0] = 5
    mapped.base.release(queue)
    assert list(rig.read()[:2]) == [5, 1]


def what_the_program_sees():
    for properties in (0, cl.command_queue_properties.PROFILING_ENABLE):
        rig = Rig(properties=properties)
        event = rig.add_one()
        event.wait()
        try:
            timed = event.profile.end >= event.profile.start > 0
        except cl.Error as error:
            timed = error.code
        print(rig.queue.properties, timed)
    try:
        rig.kernel(rig.queue, (COUNT,), (1 << 20,), rig.buffer)
    except cl.Error as error:
        print(error.code)


def device_times():
    rig = Rig(properties=cl.command_queue_properties.PROFILING_ENABLE)
    events = [rig.spin() for _ in range(5)]
    rig.queue.finish()
    print(sum(event.profile.end - event.profile.start for event in events))


def wait_for_kernels():
    rig, api = Rig(), regions_api()
    rig.spin(1).wait()
    for _ in range(20):
        api.gpuwhy_region_push(b"launch")
        rig.spin(10_000_000)
        api.gpuwhy_region_pop()
        api.gpuwhy_region_push(b"wait")
        rig.queue.finish()
        api.gpuwhy_region_pop()


def selected_steps():
    rig, api = Rig(), regions_api()
    for _ in range(5):
        for _ in range(7):
            rig.add_one()
        rig.queue.finish()
        time.sleep(0.3)
        api.gpuwhy_region_push(b"measured")
        rig.spin()
        rig.queue.finish()
        api.gpuwhy_region_pop()


def two_devices():
    for launches, device in zip((3, 5), devices()):
        rig = Rig(device)
        for _ in range(launches):
            rig.add_one()
        assert rig.read()[0] == launches


def threads():
    def work(rig):
        for _ in range(500):
            rig.add_one()
        rig.queue.finish()

    rigs = [Rig() for _ in range(4)]
    workers = [threading.Thread(target=work, args=(rig,)) for rig in rigs]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [rig.read()[0] for rig in rigs] == [500] * 4


def out_of_order():
    """The first launch never starts, and must not hide those after it."""
    rig = Rig(properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    gate = cl.UserEvent(rig.context)
    rig.program.spin(rig.queue, (1,), (1,), rig.new_buffer(), np.int32(1), wait_for=[gate])
    for _ in range(10):
        rig.add_one().wait()
    time.sleep(0.3)
    os._exit(0)


def hang():
    rig = Rig()
    for _ in range(6):
        rig.add_one()
    rig.queue.finish()
    gate = cl.UserEvent(rig.context)
    rig.add_one(wait_for=[gate])
    rig.spin()
    threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGKILL)).start()
    rig.queue.finish()


def never_waits():
    """Only the agent's timer can fetch these times."""
    rig = Rig()
    events = [rig.add_one() for _ in range(9)]
    rig.queue.flush()
    while events[-1].command_execution_status != cl.command_execution_status.COMPLETE:
        time.sleep(0.01)
    time.sleep(1)
    os.kill(os.getpid(), signal.SIGKILL)


globals()[sys.argv[1]]()
