"""Reads a folder of results files."""

import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bench.families import Family, load_families
from bench.results import as_measured
from bench.scaling import Series
from bench.score import Row
from bench.whole.catalogue import CASES

Record = dict[str, Any]  # a family's rows, with their date, peers and limits


class Place(NamedTuple):
    """A CPU at one thread count, or with 0 threads a GPU."""

    hardware: str
    threads: int


@dataclass(frozen=True)
class Machine:
    name: str  # its file's, without the suffix
    description: str
    cpu: str
    gpu: str
    families: list[tuple[Family, Record]]
    programs: list[Row]
    scaling: list[Series]

    def place(self, threads: int) -> Place:
        return Place(self.cpu if threads else self.gpu, threads)


def _read(file: Path, names: dict[str, str]) -> Machine:
    """Leaves out the families and programs that the benchmark no longer has."""
    data = json.loads(file.read_text())
    records = data["families"]
    order = {(case.group, case.name): place for place, case in enumerate(CASES)}
    programs = [row for row in data.get("programs", ()) if (row["group"], row["case"]) in order]
    return Machine(
        file.stem,
        data["machine"],
        names.get("cpu", file.stem),
        names.get("gpu", f"{file.stem} GPU"),
        [(as_measured(x, records[x]), records[x]) for x in load_families() if x in records],
        sorted(programs, key=lambda row: (-row["threads"], order[row["group"], row["case"]])),
        data.get("scaling", []),
    )


def load_machines(folder: Path) -> list[Machine]:
    """`folder` may also be a single file."""
    if folder.is_file():
        return [_read(folder, {})]
    listing = folder / "names.toml"
    names = tomllib.loads(listing.read_text()) if listing.exists() else {}
    files = {file.stem: file for file in sorted(folder.glob("*.json"))}
    stems = [stem for stem in dict.fromkeys((*names, *files)) if stem in files]
    return [_read(files[stem], names.get(stem, {})) for stem in stems]
