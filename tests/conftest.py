"""With MATLOOM_TEST_ALL=1, as in CI, a missing package fails its tests instead of skipping them."""

import importlib
import os

import pytest

NEED_A_GPU = {"cupy", "cupyx"}
_import_or_skip = pytest.importorskip


def _import_or_fail(name, *arguments, **keywords):
    if name.partition(".")[0] not in NEED_A_GPU:
        importlib.import_module(name)
    return _import_or_skip(name, *arguments, **keywords)


if os.environ.get("MATLOOM_TEST_ALL") == "1":
    pytest.importorskip = _import_or_fail
