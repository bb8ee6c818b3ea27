"""The integrations are imported on demand, and say what to install."""

import pytest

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
