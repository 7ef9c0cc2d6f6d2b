"""Makes docs/top.svg: runs `gpuwhy top` in tmux on the stand-in NVML, and draws what the terminal holds.

    python3 tests/top_picture.py docs/top.svg
"""

import html
import os
import random
import re
import sys
import tempfile
import time
from pathlib import Path

from nvml import Nvml
from views import Terminal, host_process, on

WIDTH, HEIGHT = 100, 32
CELL, LINE = 8, 16
BACKGROUND, PLAIN, FAINT = "#14171c", "#d4d8de", "#7d8590"
COLORS = {31: "#ff6b6b", 32: "#57c26b", 33: "#e5c04b", 35: "#c08cf0", 36: "#4fbfd4"}
BLOCKS = "▁▂▃▄▅▆▇█"


def capture():
    """Training that stalls for checkpoints. GPU 2 overheats, and GPU 7 waits."""
    nvml, chance = Nvml(8), random.Random(1)
    for gpu in range(8):
        nvml.process(gpu, 81400 + gpu, 118000)
    with Terminal(on(nvml), size=(WIDTH, HEIGHT), interval="500ms") as top:
        top.press("j", "j")
        for step in range(38):
            ticks = int(98 * time.monotonic())
            for gpu in range(8):
                load = 0.08 if step % 15 in (9, 10) else chance.uniform(0.88, 1) * (0.4 if gpu == 7 else 1)
                hot = gpu == 2 and step > 29
                nvml.set(
                    gpu,
                    utilization=round(100 * load),
                    power_w=round(110 + (400 if hot else 560) * load),
                    memory_used_mib=min(118600, 40000 + 12000 * step),
                    temperature_c=min(88, 60 + step) if gpu == 2 else 58 + gpu % 3 * 4,
                    clock_mhz=1245 if hot else 1980,
                    throttle=0x20 * hot,
                )
                host_process(81400 + gpu, "python", "train.py", f"--rank={gpu}", cpu_ticks=ticks)
            time.sleep(0.5)
        return top.screen("-e", "-N")


def runs(screen):
    """(column, row, text, colour, bold, inverse) for each stretch of one look."""
    color, modes = None, set()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for codes, text in re.findall(rf"\x1b\[([0-9;]*)m|([{BLOCKS}]|─+|[^\x1b─{BLOCKS}]+)", line):
            for code in [] if text else [int(code or 0) for code in codes.split(";")]:
                modes = set() if code == 0 else modes | {code}
                color = COLORS.get(code, None if code in (0, 39) else color)
            if text:
                yield column, row, text, color or (FAINT if 2 in modes else PLAIN), 1 in modes, 7 in modes
                column += len(text)


def svg(screen):
    shapes, texts = {}, []
    for column, row, text, color, bold, inverse in runs(screen):
        x, bottom, width = CELL * (column + 1), LINE * (row + 1) + CELL, CELL * len(text)
        if text in BLOCKS or inverse:
            height = LINE if inverse else 2 * (BLOCKS.index(text) + 1)
            shapes.setdefault(color, []).append(f"M{x} {bottom}h{width}v-{height}h-{width}z")
        elif text[0] == "─":
            shapes.setdefault(color, []).append(f"M{x} {bottom - 8}h{width}v1h-{width}z")
        look = f'fill="{BACKGROUND if inverse else color}"' + ' font-weight="bold"' * bold
        for words in re.finditer(rf"[^ ─{BLOCKS}]+( [^ ]+)*", text):
            place = f'x="{x + CELL * words.start()}" y="{bottom - 4}" textLength="{CELL * len(words[0])}"'
            texts.append(f"<text {place} {look}>{html.escape(words[0])}</text>")
    size = f'width="{CELL * (WIDTH + 2)}" height="{LINE * (HEIGHT + 1)}"'
    font = 'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="13.3"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
            "<title>gpuwhy top on eight stand-in GPUs</title>",
            f'<rect {size} rx="6" fill="{BACKGROUND}"/>',
            *(f'<path fill="{color}" d="{"".join(parts)}"/>' for color, parts in shapes.items()),
            *texts,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    output = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        output.write_text(svg(capture()))
