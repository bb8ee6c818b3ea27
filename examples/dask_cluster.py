"""A dense and a sparse product of chunked arrays, on threads and on two local worker processes."""

import dask.array as da
import numpy as np
import scipy.sparse
from dask.distributed import Client, LocalCluster

import matloom.dask


def main() -> None:
    rng = da.random.default_rng(0)
    x = rng.standard_normal((20_000, 64), chunks=(2_500, 64))
    links = (rng.random((500, 20_000), chunks=(250, 4_000)) < 0.01).map_blocks(
        scipy.sparse.csr_array
    )
    products = {
        "x.T @ x": matloom.dask.matmul(x.T, x),
        "links @ x": matloom.dask.matmul(links, x),  # the chunks along K need not match
    }
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster),
    ):
        for name, lazy in products.items():
            same = np.array_equal(lazy.compute(), lazy.compute(scheduler="threads"))
            print(f"{name}: shape {lazy.shape}, same bits on two workers: {same}")


if __name__ == "__main__":
    main()
