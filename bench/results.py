"""A machine's results file, to which each run adds what it measures."""

import json
import re
import time
from pathlib import Path
from typing import Any

from bench.families import Family, load_families
from bench.matrices import Matrix
from bench.score import Row

SAVE_SECONDS = 1.0  # saving after each of many short cases would slow the run


def as_measured(name: str, record: dict[str, Any]) -> Family:
    """The family with the matrices or the seed that its record names."""
    matrices = [Matrix(*each) for each in record.get("matrices", {}).items()]
    return load_families(matrices, record.get("seed"))[name]


class Results:
    def __init__(self, path: Path | None, machine: str) -> None:
        self.path = path
        self.data: dict[str, Any] = {"machine": machine, "families": {}}
        if path and path.exists():
            self.data = json.loads(path.read_text())
            if self.data["machine"] != machine:
                raise ValueError(f"it holds results of {self.data['machine']}, not of {machine}")
        self.save()

    def add(self, family: Family, setup: dict[str, Any], row: Row) -> None:
        """Replaces the same case's row, drops cases that the family no longer has."""
        order = {case.name: place for place, case in enumerate(family.cases)}
        old = self.data["families"].get(family.name, {"rows": []})
        rows = old["rows"] if old.get("seed") == setup.get("seed") else []
        latest = {(each["case"], each["threads"]): each for each in (*rows, row)}
        kept = [each for each in latest.values() if each["case"] in order]
        kept.sort(key=lambda each: (order[each["case"]], each["threads"]))
        self.data["families"][family.name] = setup | {"rows": kept}
        if time.monotonic() - self.saved_at > SAVE_SECONDS:
            self.save()

    def add_scaling(self, series: dict[str, Any]) -> None:
        """Replaces the series of the same matrix, form and thread count."""
        every = (*self.data.get("scaling", ()), series)
        latest = {(each["threads"], each["matrix"], each["form"]): each for each in every}
        self.data["scaling"] = list(latest.values())
        self.save()

    def add_program(self, row: Row) -> None:
        """Replaces the row of the same case and thread count."""
        every = (*self.data.get("programs", ()), row)
        latest = {(each["group"], each["case"], each["threads"]): each for each in every}
        self.data["programs"] = list(latest.values())
        self.save()

    def save(self) -> None:
        self.saved_at = time.monotonic()
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            partial = self.path.with_suffix(".partial")
            partial.write_text(json.dumps(self.data) + "\n")
            partial.replace(self.path)


def merge_results(source: Path, folder: Path) -> Path:
    """Adds the programs and families in `source` to its machine's file in `folder`."""
    data = json.loads(source.read_text())
    if not (data.get("programs") or data.get("families")):
        raise ValueError("it holds no results of programs or families")
    if unknown := data.get("families", {}).keys() - load_families().keys():
        raise ValueError(f"no family is named {min(unknown)}")
    files = {json.loads(file.read_text())["machine"]: file for file in folder.glob("*.json")}
    new_name = "-".join(re.findall(r"[a-z0-9]+", data["machine"].lower().replace("(r)", "")))
    path = files.get(data["machine"], folder / f"{new_name}.json")
    results = Results(path, data["machine"])
    for row in data.get("programs", ()):
        results.add_program(row)
    for name, record in data.get("families", {}).items():
        family = as_measured(name, record)
        for row in record["rows"]:
            results.add(family, record, row)
    results.save()
    return path
