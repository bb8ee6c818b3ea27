"""The sparse families' matrices: a folder of Matrix Market files, of which the positions count."""

from dataclasses import dataclass
from pathlib import Path

import scipy.io

SUFFIXES = (".mtx", ".mtx.gz")
READ_ERRORS = (OSError, ValueError, EOFError, OverflowError)


@dataclass(frozen=True)
class Matrix:
    """What a file's header says. A report knows only the name and whether it is complex."""

    name: str
    is_complex: bool
    shape: tuple[int, int] = (0, 0)
    path: Path | None = None  # none for a generated matrix
    fill: int = 1  # of the generated power law, as a multiple of its usual entries in a row


def list_matrices(folder: Path) -> list[Matrix]:
    found: dict[str, Matrix] = {}
    for path in sorted(folder.iterdir(), key=lambda path: path.name.lower()):
        if not path.name.endswith(SUFFIXES):
            continue
        name = path.name.removesuffix(".gz").removesuffix(".mtx")
        try:
            rows, columns, entries, layout, field, _ = scipy.io.mminfo(path)
        except READ_ERRORS as error:
            raise ValueError(f"{path.name}: {error}") from None
        if layout != "coordinate" or not entries:
            raise ValueError(f"{path.name} holds no sparse entries")
        if name in found:
            raise ValueError(f"{name} is there both plain and compressed")
        found[name] = Matrix(name, field == "complex", (rows, columns), path)
    if not found:
        raise ValueError(f"it holds no {' or '.join(SUFFIXES)} file")
    return list(found.values())
