"""The integrations are imported on demand, and say what to install."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import matloom
from support import run_script


@pytest.mark.parametrize("extra", ["dask", "torch"])
def test_a_missing_library_is_named(extra):
    run_script(f"""
        import sys, pytest
        assert "{extra}" not in sys.modules
        sys.modules["{extra}"] = None
        for statement in "matloom.{extra}", "import matloom.{extra}", "from matloom import {extra}":
            with pytest.raises(ImportError, match=r"pip install 'matloom\\[{extra}\\]'"):
                exec(statement)
        from matloom import *
        assert matmul([2], [3]) == 6
    """)


def test_an_attribute_imports_its_integration_alone():
    pytest.importorskip("dask.array")
    run_script("""
        import sys
        assert matloom.dask.matmul([2], [3]).compute() == 6
        assert "torch" not in sys.modules
    """)


def test_other_attributes_are_missing_as_usual():
    with pytest.raises(AttributeError, match="module 'matloom' has no attribute 'jax'"):
        matloom.jax  # noqa: B018


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("section", "name", "module"), [("PyTorch", "torch", "torch"), ("Dask", "da", "dask.array")]
)
def test_the_examples_in_the_manual(section, name, module):
    page = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text()
    code = re.search(rf"## {section}\n.*?```python\n(.*?)```", page, re.DOTALL)[1]
    assert "assert" in code
    exec(code, {name: pytest.importorskip(module), "matloom": matloom, "np": np, "scipy": scipy})
