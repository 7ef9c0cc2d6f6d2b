"""The layouts of amdgpu's gpu_metrics file, member by member as kgd_pp_interface.h declares them.

No offset is written down here, so the tests do not share the decoder's arithmetic.
"""

import struct

# Members are name:type, with the types of `struct`, and *N for an array. Unused ones are named _.
WARM = "edge:H hotspot:H mem_temperature:H _:H*3 busy:H mem_busy:H _:H power:H"
CLOCKS = "average_gfxclk:H _:H*6 gfxclk:H _:H uclk:H _:H*4 throttle_status:I _:H"
V1_1 = f"{WARM} energy:Q time:Q {CLOCKS} _:H*3 _:I*2 _:H*4"
SOCKET = "hotspot:H mem_temperature:H _:H power:H busy:H mem_busy:H"
RESIDENCIES = "cycles:I prochot:I ppt:I socket_thm:I vr_thm:I hbm_thm:I"
PCIE = "_:I _:H*4 _:I*2 _:Q pcie:Q _:Q*3"
XGMI = "xgmi_read:Q*8 xgmi_write:Q*8"
XCC_CLOCKS = "firmware_time:Q gfxclk:H*8 _:H*12 uclk:H"
APU_WARM = "edge:H _:H*11 busy:H _:H"
APU_REST = "power:H _:H*11 average_gfxclk:H _:H average_uclk:H _:H*3 gfxclk:H _:H uclk:H _:H*13"
V2_1 = f"{APU_WARM} time:Q {APU_REST} throttle_status:I _:H*4"


def partition_blocks(rest):
    return " ".join(f"_:Q*0 partition{index}:I*8 {rest}" for index in range(8))


def with_partitions(peak, link_status, block):
    head = f"{SOCKET} {peak} energy:Q time:Q {RESIDENCIES} {PCIE} _:I*2 {XGMI} {link_status} {XCC_CLOCKS}"
    return f"{head} partitions:H {partition_blocks(block)} _:I"


LAYOUTS = {
    "1.0": f"time:Q {WARM} energy:I {CLOCKS} _:B*2",
    "1.1": V1_1,
    "1.2": f"{V1_1} firmware_time:Q",
    "1.3": f"{V1_1} firmware_time:Q _:H*4 throttle_mask:Q",
    "1.4": f"{SOCKET} _:H*4 energy:Q time:Q throttle_status:I {PCIE} {XGMI} {XCC_CLOCKS} _:H",
    "1.5": f"{SOCKET} _:H*36 energy:Q time:Q throttle_status:I {PCIE} _:I*2 {XGMI} {XCC_CLOCKS} _:H",
    "1.6": with_partitions("", "", "_:H*36 _:Q*8"),
    "1.7": with_partitions("_:Q", "_:H*9", "_:H*36 _:Q*16"),
    "1.8": with_partitions("_:Q", "_:H*9", "_:H*44 _:Q*40"),
    "2.0": f"time:Q {APU_WARM} {APU_REST} throttle_status:I _:H*2",
    "2.1": V2_1,
    "2.2": f"{V2_1} throttle_mask:Q",
    "2.3": f"{V2_1} throttle_mask:Q _:H*12",
    "2.4": f"{V2_1} throttle_mask:Q _:H*18",
    "3.0": "edge:H _:H*18 busy:H _:H*29 time:Q power:I _:H _:I*4 _:H*19 average_gfxclk:H _:H*5 "
    "average_uclk:H _:H*19 prochot:I spl:I fppt:I sppt:I thm_core:I thm_gfx:I thm_soc:I _:I",
}

# Version 1.9 as smu_v13_0_6_ppt.h fills it: each member has its id first, and its unit last.
ATTRIBUTES = """0:hotspot:H:2 1:mem_temperature:H:2 2:_:H:2 3:power:H:3 4:busy:H:10 5:mem_busy:H:10 6:_:Q:8
7:energy:Q:0 8:time:Q:4 9:cycles:Q:0 10:prochot:Q:0 11:ppt:Q:0 12:socket_thm:Q:0 13:vr_thm:Q:0 14:hbm_thm:Q:0
15:_:I:0 16:_:H:0 17:_:H:7 18:_:H:0 19:_:H:6 20:_:Q:0 21:_:Q:0 22:_:Q:0 23:pcie:Q:8 24:_:Q:0 25:_:Q:0 26:_:Q:0
27:_:Q:0 28:_:Q:0 29:xgmi_read:Q*8:9 30:xgmi_write:Q*8:9 31:_:H*8:0 32:firmware_time:Q:5 33:gfxclk:H*8:1
34:_:H*4:1 35:_:H*4:1 36:_:H*4:1 37:uclk:H:1 39:_:Q:0 40:xcc_busy:I*8:10 41:_:H*40:10 42:_:H*4:10 43:_:Q*8:0
44:_:Q*8:0 45:_:Q*8:0 46:_:Q*8:0 47:_:Q*8:0"""


def member(values, name, kind):
    """Returns the type's code, the count and the bytes. What the firmware does not fill is all ones."""
    code, _, count = kind.partition("*")
    count, ones = int(count or 1), 256 ** struct.calcsize(code) - 1
    given = values.get(name, [])
    given = (given if isinstance(given, list) else [given]) + [ones] * count
    return code, count, struct.pack(f"<{count}{code}", *(round(value) & ones for value in given[:count]))


def pack(version, values):
    data = bytes(4)
    if version == "1.9":
        data += struct.pack("<i", len(ATTRIBUTES.split()))
        for number, name, kind, unit in (text.split(":") for text in ATTRIBUTES.split()):
            code, count, packed = member(values, name, kind)
            key = int(unit) << 24 | "BbHhIiQq".index(code) << 20 | int(number) << 10 | count
            data += struct.pack("<Q", key) + packed
    else:
        for name, kind in (text.split(":") for text in f"{LAYOUTS[version]} _:Q*0".split()):
            code, _, packed = member(values, name, kind)
            data += b"\xff" * (-len(data) % struct.calcsize(code)) + packed
    return struct.pack("<HBB", len(data), *map(int, version.split("."))) + data[4:]
