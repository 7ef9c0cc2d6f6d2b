"""Turns the stand-in tracer's records into results.json, laid out as legacy rocprof lays it out."""

import json
import sys
from pathlib import Path

HIP, COPY, GPU_BASE, NODE = 2, 1, 6, 2


def complete(name, section, lane, start, end, **args):
    args = {"BeginNs": start, "EndNs": end, "Name": name, **args, "Data": "", "DurationNs": end - start}
    event = {"ph": "X", "name": name, "pid": section, "tid": lane, "ts": start // 1000}
    event["dur"] = max((end - start) // 1000, 1)
    return {key: str(value) for key, value in event.items()} | {"args": {k: str(v) for k, v in args.items()}}


def events_of(line, number):
    pid, name, *numbers, kernel = line.split(" ", 7)
    pid, (start, end, work_start, work_end, size) = int(pid), map(int, numbers)
    arguments = f"( sizeBytes({size}) kind(1))" if size else "( ))"
    if kernel != "-":
        arguments = (
            f"( kernel({kernel}) numBlocks({{z(1) y(1) x(8}}) dimBlocks({{z(1) y(1) x(64}}) stream(0))"
        )
    yield complete(name, HIP, pid, start, end, pid=pid, tid=pid, args=arguments)
    if not work_start:
        return
    work, section = ("CopyHostToDevice", COPY) if size else (kernel, GPU_BASE + NODE)
    place = {"dev-id": NODE, "queue-id": 0, "pid": pid, "tid": pid, "stream-id": 0}
    yield complete(work, section, 0, work_start, work_end, **place)
    middle = min(start // 1000 + (end - start) // 2000, work_start // 1000)
    arrow = {"cat": "DataFlow", "id": number, "name": "dep"}
    yield {"ts": middle, "ph": "s", "pid": HIP, "tid": pid, **arrow}
    yield {"ts": work_start // 1000, "ph": "t", "pid": section, "tid": 0, **arrow}


lines = [line for raw in Path(sys.argv[2]).glob("*_trace.txt") for line in raw.read_text().splitlines()]
events = [{"args": {"name": "COPY"}, "ph": "M", "pid": COPY, "name": "process_name", "sort_index": 0}]
events += [event for number, line in enumerate(lines) for event in events_of(line, number)]
system = {"Agent1.DeviceType": "CPU", "Agent2.DeviceType": "GPU", "Agent2.InternalNodeID": str(NODE)}
system |= {"Agent2.MarketingName": "AMDInstinctMI210", "Agent2.Uuid": "GPU-0123456789abcdef"}
rows = "".join(f",{json.dumps(event)}\n" for event in events)
Path(sys.argv[1]).write_text(f'{{ "traceEvents":[{{}}\n{rows}],\n"otherData": {json.dumps(system)}\n}}')
print(f"File '{sys.argv[1]}' is generating")
