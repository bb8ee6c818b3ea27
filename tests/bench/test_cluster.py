"""The check of the Dask comparison's results."""

import numpy as np
import pytest
from bench.cluster import check

da = pytest.importorskip("dask.array")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("error", [0.1, np.nan])
def test_one_wrong_element_is_found(dtype, error):
    a, b = np.random.default_rng(0).standard_normal((2, 200, 200), dtype)
    c = a @ b
    check(*map(da.asarray, (a, b, c)))
    c[150, 7] += error
    with pytest.raises(SystemExit, match="is wrong"):
        check(*map(da.asarray, (a, b, c)))
