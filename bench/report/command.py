"""Chooses the machines and families of `python -m bench report`, and prints their cases."""

import fnmatch
import sys
from pathlib import Path

from bench.report import cases
from bench.report.machines import load_machines
from bench.report.page import write_page


def _matching(kind: str, names: list[str], globs: list[str] | None) -> set[str]:
    chosen: set[str] = set()
    for glob in globs or ["*"]:
        if not (found := fnmatch.filter(names, glob)):
            sys.exit(f"no {kind} is named {glob}; there are {', '.join(names)}")
        chosen.update(found)
    return chosen


def report(
    folder: Path, page: Path, family_globs: list[str] | None, machine_globs: list[str] | None
) -> None:
    """The page holds all results, so a report of only some leaves it alone."""
    if not (machines := load_machines(folder)):
        sys.exit("there are no results to report; `python -m bench run -o` writes them")
    families = _matching("family", cases.family_names(), family_globs)
    names = _matching("machine", [machine.name for machine in machines], machine_globs)
    if not (text := cases.every_case([x for x in machines if x.name in names], families)):
        sys.exit(f"there are no results of these families on {', '.join(sorted(names))}")
    if not (family_globs or machine_globs):
        try:
            write_page(page, machines)
        except (ImportError, OSError, ValueError) as error:
            sys.exit(f"{page} cannot be rewritten: {error}. --family '*' only prints the cases")
    print(text)
