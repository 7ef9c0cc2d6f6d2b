"""Copies a compilation database for clang-tidy, which reads a file once for each command that it has, and
cannot read GCC's precompiled headers. Without them it also finds each include that is missing."""

import json
import re
import sys
from pathlib import Path

PRECOMPILED = re.compile(r" -include \S*cmake_pch\.hxx")

if __name__ == "__main__":
    source, destination = (Path(folder, "compile_commands.json") for folder in sys.argv[1:])
    entries = {entry["file"]: entry for entry in json.loads(source.read_text())}
    for entry in entries.values():
        entry["command"] = PRECOMPILED.sub("", entry["command"])
    destination.parent.mkdir(exist_ok=True)
    destination.write_text(json.dumps(list(entries.values())))
