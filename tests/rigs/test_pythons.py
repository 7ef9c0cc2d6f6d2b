"""Stack samples of other builds of CPython, whose structures differ from one version to the next."""

import pytest
from programs.sampling.expected import PYTHON_STATES, SCRIPT, states
from support import ROOT, record

# With the system's own in the end-to-end tests, these take each way of finding frames and lines.
VERSIONS = ["3.8", "3.10", "3.14"]


@pytest.mark.parametrize("version", VERSIONS)
def test_functions_and_lines_of_each_thread(version):
    python = ROOT / f"build/rigs/python{version}/bin/python{version}"
    if not python.exists():
        pytest.skip(f"needs python={version} from conda-forge, which needs micromamba")
    data = record(python, SCRIPT, options=["--sample-rate", "200"])
    assert states(data).items() >= PYTHON_STATES.items() and data["warnings"] == []
