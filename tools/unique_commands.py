"""Copies a compilation database, with one command for each file. clang-tidy would read a file once for each."""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    source, destination = (Path(folder, "compile_commands.json") for folder in sys.argv[1:])
    commands = {command["file"]: command for command in json.loads(source.read_text())}
    destination.parent.mkdir(exist_ok=True)
    destination.write_text(json.dumps(list(commands.values())))
