"""Makes a program's twin, which calls matloom explicitly, from the ordinary script.

The script's source gets the edits that its author would make: each product becomes a call of
matloom's, and a sparse matrix that the program keeps is prepared once. Attention stays PyTorch's.
"""

import ast
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from scipy import sparse
from scipy.sparse.linalg import LinearOperator

import matloom

# Names exactly as the scripts spell them, and what `Explicit` has for each. A call that is spelt
# otherwise, such as `self.xp.matmul`, stays with the library.
REPLACED = {
    "xp.matmul": "matmul",
    "xp.einsum": "einsum",
    "torch.sparse.mm": "matmul",
    "nn.Linear": "linear",
    "Aggregate.apply": "weighted",
    "Messages.apply": "weighted",
    "cg": "cg",
    "lobpcg": "lobpcg",
}


class Explicit:
    """What an edited script finds under the name `explicit`."""

    matmul: Callable[[Any, Any], Any]
    einsum: Callable[..., Any]

    def linear(self, *arguments: Any, **options: Any) -> Any:
        from torch import nn

        def forward(layer: Any, x: Any) -> Any:
            y = self.matmul(x, layer.weight.T)
            return y if layer.bias is None else y.add_(layer.bias)

        return type("Linear", (nn.Linear,), {"forward": forward})(*arguments, **options)

    def weighted(self, edges: Any, weights: Any, x: Any) -> Any:
        """`edges.matrix(weights) @ x`. The pattern is prepared in the first pass, and then kept."""
        if not hasattr(edges, "prepared"):
            edges.prepared = matloom.SparseMatrix(edges.matrix(weights.detach()))
        return edges.prepared.with_values(weights) @ x

    def cg(self, matrix: Any, *arguments: Any, **options: Any) -> Any:
        return sparse.linalg.cg(self._operator(matrix), *arguments, **options)

    def lobpcg(self, matrix: Any, *arguments: Any, **options: Any) -> Any:
        return sparse.linalg.lobpcg(self._operator(matrix), *arguments, **options)

    def _operator(self, matrix: Any) -> Any:
        product = partial(self.matmul, matrix)
        return LinearOperator(matrix.shape, product, matmat=product, dtype=matrix.dtype)


explicit = Explicit()


def _explicit(name: str) -> ast.expr:
    return ast.Attribute(ast.Name("explicit", ast.Load()), name, ast.Load())


class _Editor(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in REPLACED:
            return _explicit(REPLACED[ast.unparse(node)])
        self.generic_visit(node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            return ast.Call(_explicit("matmul"), [node.left, node.right], [])
        return node


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """It neither reads nor writes the bytecode that is cached for the ordinary script."""
        tree = _Editor().visit(ast.parse(self.get_data(self.path)))
        assert isinstance(tree, ast.Module)
        return compile(ast.fix_missing_locations(tree), self.path, "exec")

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["explicit"] = explicit
        super().exec_module(module)


def edit_imports(folder: Path) -> None:
    """From now on, importing a script of this folder gives its twin."""
    sys.path_importer_cache[str(folder)] = FileFinder(str(folder), (_Loader, [".py"]))


def set_up(make: Callable[[], Any]) -> tuple[Any, float]:
    """A twin's program, and the seconds taken to prepare the sparse matrices that it holds."""
    explicit.matmul, explicit.einsum = matloom.matmul, matloom.einsum
    program = make()
    if program.trains:
        explicit.matmul = matloom.torch.matmul
    seconds = 0.0
    for name, value in vars(program).items():
        if sparse.issparse(value) or getattr(value, "is_sparse_csr", False):
            start = time.perf_counter()
            setattr(program, name, matloom.SparseMatrix(value))
            seconds += time.perf_counter() - start
    return program, seconds
