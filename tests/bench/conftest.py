"""The harness is not installed, so these tests import it from the repository's root."""

import re
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2]))


@pytest.fixture
def printed(capsys):
    """What `python -m bench report` prints for a folder of results, without its padding."""
    from bench.report.command import report

    def run(folder, families=("*",), machines=None):
        report(folder, folder / "page.md", families, machines)
        return re.sub(" +", " ", capsys.readouterr().out)

    return run
