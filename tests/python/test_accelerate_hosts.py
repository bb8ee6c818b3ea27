"""NumPy's and SciPy's own tests of their products have the same outcomes under matloom."""

import importlib.util
from pathlib import Path

import pytest

spec = importlib.util.spec_from_file_location(
    "compare", Path(__file__).parents[1] / "hosts" / "compare.py"
)
hosts = importlib.util.module_from_spec(spec)
spec.loader.exec_module(hosts)


@pytest.mark.parametrize("suite", ["numpy", "sparse"])
def test_a_hosts_own_tests(suite):
    tests, ours, changed = hosts.compare(suite)
    assert changed == {}
    assert min(tests, ours) > 100
