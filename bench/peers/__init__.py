"""The contenders, by the names that families.toml uses. A new peer is a class and a row here."""

from collections.abc import Callable
from functools import partial

from bench.native import Libraries
from bench.peers import blas, compiled, onednn, ours, python, tiles
from bench.peers.peer import Peer

# In the order of loading. Names are bound at load time, and MKL puts its BLAS and OpenMP names in
# the global scope, where they would capture the calls of any library loaded after it.
LOADERS: list[tuple[str, Callable[[Libraries], Peer]]] = [
    ("matloom serial", ours.Serial),
    ("matloom default", ours.Default),
    ("matloom f32", ours.Float32),
    (tiles.DIRECT, partial(tiles.AmxLayer, name=tiles.DIRECT)),
    ("NumPy", python.NumPy),
    ("PyTorch", python.PyTorch),
    ("OpenBLAS", partial(blas.OpenBlas, bundled=False)),
    ("OpenBLAS", partial(blas.OpenBlas, bundled=True)),
    ("BLIS", blas.Blis),
    ("Eigen", compiled.Eigen),
    ("libxsmm", compiled.Xsmm),
    ("oneDNN", onednn.OneDnn),
    ("MKL", blas.Mkl),
]
