"""The contenders, by the names that families.toml uses. A new peer is a class and a row here."""

from collections.abc import Callable
from functools import partial

from bench.families import Family
from bench.native import Libraries
from bench.peers import (
    blas,
    compiled,
    contractions,
    layers,
    onednn,
    ours,
    python,
    sparse_native,
    sparse_python,
    sparse_results,
    sycl,
    tiles,
)
from bench.peers.peer import Peer
from bench.timing import FORCED

Loaders = list[tuple[str, Callable[[Libraries], Peer]]]

# In the order of loading. Names are bound at load time, and MKL puts its BLAS and OpenMP names in
# the global scope, where they would capture the calls of any library loaded after it.
LOADERS: Loaders = [
    ("matloom serial", ours.Serial),
    ("matloom default", ours.Default),
    ("matloom f32", ours.Float32),
    ("matloom direct", ours.Direct),
    (FORCED, ours.Forced),
    ("matloom plain", partial(python.OnTensors, name="matloom plain")),
    (python.Bare.name, python.Bare),
    ("matloom cpu", sycl.WithoutQueue),
    (tiles.DIRECT, partial(tiles.AmxLayer, name=tiles.DIRECT)),
    ("NumPy", python.NumPy),
    ("SciPy", sparse_python.SciPy),
    ("PyTorch", python.PyTorch),
    ("dpnp", sycl.Dpnp),
    ("OpenBLAS", partial(blas.OpenBlas, bundled=False)),
    ("OpenBLAS", partial(blas.OpenBlas, bundled=True)),
    ("BLIS", blas.Blis),
    ("Eigen", compiled.Eigen),
    ("libxsmm", compiled.Xsmm),
    ("oneDNN", onednn.OneDnn),
    ("MKL", blas.Mkl),
]
SPARSE_LOADERS: Loaders = [
    ("SciPy", sparse_python.SciPy),
    ("PyTorch", sparse_python.PyTorch),
    ("Eigen", sparse_native.Eigen),
    ("MKL", sparse_native.Mkl),
]
LAYER_LOADERS: Loaders = [
    ("PyTorch", layers.PyTorchLayers),
    ("oneDNN", layers.PackedOneDnn),
    ("ONNX Runtime", layers.OnnxRuntime),
]
CONTRACTION_LOADERS: Loaders = [
    (contractions.Product.name, contractions.Product),
    ("NumPy", contractions.NumPy),
    ("pytblis", contractions.Tblis),
    ("PyTorch", contractions.PyTorch),
]
RESULTS_LOADERS: Loaders = [
    ("SciPy", sparse_results.SciPy),
    ("PyTorch", sparse_results.PyTorch),
    ("GraphBLAS", sparse_results.GraphBlas),
    ("MKL", sparse_results.Mkl),
]


def loaders(family: Family) -> Loaders:
    if family.interface == "results":
        return RESULTS_LOADERS
    if family.interface == "einsum":
        return CONTRACTION_LOADERS
    if family.interface == "layers":
        return LAYER_LOADERS
    return SPARSE_LOADERS if family.sparse else LOADERS


def matloom_loader(family: Family) -> Callable[[Libraries], Peer]:
    if family.tiles:
        return tiles.AmxLayer
    if family.interface == "blas":
        return blas.DropIn
    if family.interface == "sycl":
        return sycl.OnQueue
    if family.interface == "tensors":
        return python.Tensors
    if family.interface == "layers":
        return layers.Matloom
    if family.interface == "einsum":
        return contractions.Matloom
    if family.interface == "results":
        return sparse_results.Matloom
    if family.interface == "torch":
        return python.OnTensors
    if family.interface == "python":
        return sparse_python.Package
    return sparse_native.Matloom if family.sparse else ours.Matloom
