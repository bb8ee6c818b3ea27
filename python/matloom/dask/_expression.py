"""The product as a node of Dask's query planner, where `array.query-planning` is set."""

import functools
from typing import Any

from dask.array._array_expr._expr import ArrayExpr


class Matmul(ArrayExpr):  # type: ignore[misc]
    """The planner rewrites and renames the operands, so the tasks are made only afterwards."""

    _parameters = ["a", "b", "chunks", "meta", "make_tasks"]  # noqa: RUF012

    @functools.cached_property
    def _meta(self) -> Any:
        return self.operand("meta")

    def _layer(self) -> Any:
        return self.make_tasks(self._name, self.a, self.b)
