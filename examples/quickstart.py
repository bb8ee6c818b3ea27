"""A short tour: a batch, a wide integer sum, an update in place, a sparse matrix and a plan."""

from pathlib import Path

import numpy as np
import scipy.io

import matloom

# One rotation applied to a batch of points, held as column vectors.
quarter_turn = np.array([[0.0, -1.0], [1.0, 0.0]])
points = np.arange(6.0).reshape(3, 2, 1)
print("rotated:", matloom.matmul(quarter_turn, points)[..., 0].tolist())

# Bytes summed in 32 bits.
pixels = np.full(1000, 255, np.uint8)
print("sum of squares:", matloom.matmul(pixels, pixels, out_dtype=np.int32))

# gram += 0.5 * x @ x.T, of which one triangle is computed.
x = np.arange(6.0).reshape(2, 3)
gram = np.eye(2)
matloom.matmul(x, x.T, out=gram, alpha=0.5, beta=1)
print("updated:", gram.tolist())

# Sparse times dense.
here = Path(__file__).parent
links = scipy.io.mmread(here / "links.mtx", spmatrix=False)
readers = scipy.io.mmread(here / "readers.mtx", spmatrix=False)
print("readers after one click:", matloom.matmul(links, readers).tolist())

print(matloom.explain(x, x.T))
