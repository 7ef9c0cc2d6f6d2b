"""The single MPI and NCCL calls of a recording."""

import json
from pathlib import Path
from types import SimpleNamespace

from support import BUILD, shell, succeeded


def exchanges(rank):
    """Those of one rank of the only run, in the order in which they began. A `peer` of -1 is none."""
    (folder,) = Path("gpuwhy-runs").iterdir()
    lines = succeeded(shell(BUILD / "tests/bin/list_exchanges", folder)).stdout.splitlines()
    rows = [SimpleNamespace(**json.loads(line)) for line in lines]
    return sorted((row for row in rows if row.rank == rank), key=lambda row: row.start)
