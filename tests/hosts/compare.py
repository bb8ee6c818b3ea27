"""Runs other projects' own tests under matloom, and lists those whose outcome that changes.

    python tests/hosts/compare.py [SUITE ...]

Every product is claimed, however small, so that the tests reach matloom's kernels. A test that
fails is run again without matloom. This file is also the plug-in that pytest loads for that.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CORE, SPARSE, SOLVERS = "numpy._core.tests.", "scipy.sparse.tests.", "scipy.sparse.linalg."
PRODUCTS = "matmul or dot or matvec or matmat or mul_scalar or multiply or matrix_power"

# The modules of each suite, and a pattern for the names of its tests.
SUITES = {
    "numpy": (
        [f"{CORE}test_{x}" for x in ("multiarray", "numeric", "ufunc", "overrides", "regression")],
        "(matmul or dot) and not (big_stride or huge)",
    ),
    "einsum": ([f"{CORE}test_einsum"], ""),
    "linalg": (["numpy.linalg.tests.test_linalg", "numpy.matrixlib", "numpy.ma"], "not blas64"),
    "sparse": ([f"{SPARSE}test_{x}" for x in ("base", "coo", "array_api", "common1d")], PRODUCTS),
    "solvers": (
        [
            SOLVERS + x
            for x in ("_isolve", "_eigen.lobpcg", "_eigen.arpack", "tests.test_interface")
        ],
        "",
    ),
    "sklearn": (
        [
            "sklearn.utils.tests.test_extmath",
            "sklearn.cluster.tests.test_k_means",
            *(f"sklearn.decomposition.tests.test_{x}" for x in ("truncated_svd", "nmf")),
            *(f"sklearn.linear_model.tests.test_{x}" for x in ("base", "linear_loss")),
        ],
        "",
    ),
}

_outcomes = {}


def pytest_configure():
    if os.environ["ACCELERATED"]:
        import matloom
        from matloom._accelerate import report

        matloom._core.hooks.claim_all(True)
        matloom.accelerate()
        report.start()


def pytest_collection_modifyitems(items):
    if only := os.environ["ONLY"]:
        names = set(json.loads(Path(only).read_text()))
        items[:] = [x for x in items if _name(x) in names]


def _name(item):
    return f"{item.module.__name__}::{item.nodeid.partition('::')[2]}"


def pytest_runtest_makereport(item, call):
    import pytest

    expected = call.excinfo is None or call.excinfo.errisinstance(
        (pytest.skip.Exception, pytest.xfail.Exception)
    )
    if not expected and not item.get_closest_marker("xfail"):
        _outcomes[_name(item)] = call.excinfo.exconly()[:300]
    _outcomes.setdefault(_name(item), None)


def pytest_unconfigure():
    from matloom._accelerate import report

    ours = sum(x.count for x in report.products() if x.by_matloom)
    Path("outcomes.json").write_text(json.dumps([_outcomes, ours]))


def _run(suite, folder, only=None):
    """Each test's error or None, and the number of products that matloom ran."""
    modules, pattern = SUITES[suite]
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {
        "PYTHONPATH": os.pathsep.join(paths),
        "ACCELERATED": "" if only else "1",
        "ONLY": str(only or ""),
    }
    options = ["-q", "-p", "compare", "-m", "not slow", "-k", pattern, "--tb=no", "--pyargs"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *modules],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stdout[-2000:] + done.stderr[-2000:])
    return json.loads((folder / "outcomes.json").read_text())


def compare(suite):
    """The numbers of tests and of matloom's products, and the errors that only matloom causes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outcomes, ours = _run(suite, folder)
        failed = {test: error for test, error in outcomes.items() if error}
        if failed:
            (folder / "only.json").write_text(json.dumps(list(failed)))
            plain, _ = _run(suite, folder, folder / "only.json")
            failed = {test: error for test, error in failed.items() if not plain.get(test)}
    return len(outcomes), ours, failed


if __name__ == "__main__":
    status = 0
    for suite in sys.argv[1:] or SUITES:
        tests, ours, changed = compare(suite)
        print(
            f"{suite}: {tests} tests, {ours} products on matloom, {len(changed)} outcomes changed"
        )
        for test, error in changed.items():
            print(f"  {test}: {' '.join(error.split())}")
        status |= bool(changed)
    sys.exit(status)
