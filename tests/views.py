"""What the tests of devices, watch and top share: a node's /proc, and a real terminal."""

import os
import shlex
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from support import GPUWHY, shell, succeeded

HOSTILE = '=cmd|"a,b"\x1b]0;owned\x07\x9b\u202e\u2028'


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def on(nvml=None, **more):
    """The environment of a node that has these GPUs, and nothing of the machine that we run on."""
    Path("node").mkdir(exist_ok=True)
    return {**(nvml.env if nvml else {}), "GPUWHY_SYSROOT": str(Path("node").resolve()), **more}


def host_process(pid, name, *arguments, cpu_ticks=0):
    write(f"node/proc/{pid}/comm", f"{name}\n")
    write(f"node/proc/{pid}/cmdline", "\0".join([f"/opt/env/bin/{name}", *arguments, ""]))
    write(f"node/proc/{pid}/stat", f"{pid} ({name}) S {'0 ' * 10}{cpu_ticks} {'0 ' * 7}4711 0 0\n")


def cray_counters(**watts):
    for name, value in watts.items():
        write(f"node/sys/cray/pm_counters/{name}", f"{value} W 17 us\n")
        write(f"node/sys/cray/pm_counters/{name.replace('power', 'energy')}", "1000 J 17 us\n")


class Terminal:
    """`gpuwhy top` under a shell in a tmux server of its own. The shell then shows how it was left."""

    def __init__(self, env, *options, size=(80, 24), interval="100ms"):
        if not shutil.which("tmux"):
            pytest.skip("needs tmux")
        self.folder = Path(tempfile.mkdtemp(prefix="top"))  # short, as the path of a socket must be
        settings = {"TERM": "screen-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": "", **env}
        # The leak checker spins for ever if the terminal hangs up while it works.
        settings["ASAN_OPTIONS"] = "detect_leaks=0"
        words = ["env", *(f"{key}={value}" for key, value in settings.items()), GPUWHY, "top", "-i", interval]
        command = shlex.join(map(str, ["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *words, *options]))
        script = f"""
            ulimit -c 0; set -m; trap : INT QUIT
            echo earlier output; before=$(stty -g)
            {command}
            status=$?
            while [ "$(stty -g)" = "$before" ] && echo "terminal as before" || echo "terminal changed"
              echo "status $status"; read -r line; do fg; status=$?; done"""
        width, height = size
        self.tmux("new-session", "-d", "-x", width, "-y", height, "-c", os.getcwd(), "sh", "-c", script)

    def tmux(self, *words):
        server = ("tmux", "-u", "-f", os.devnull, "-S", self.folder / "socket")
        return succeeded(shell(*server, *words)).stdout

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def shows(self, *texts, without=()):
        """Waits for a screen that has all the texts, and returns it."""
        deadline = time.monotonic() + 30
        while True:
            screen = self.screen()
            if all(text in screen for text in texts) and not any(text in screen for text in without):
                return screen
            assert time.monotonic() < deadline, f"wanted {texts} without {without} in:\n{screen}"
            time.sleep(0.03)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    @property
    def pid(self):
        return int(Path("pid").read_text())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")
        shutil.rmtree(self.folder)
