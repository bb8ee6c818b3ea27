"""Chooses the machines and families of `python -m bench report`, and prints their cases."""

import fnmatch
import sys
from pathlib import Path

from bench.report import cases, digest
from bench.report.machines import load_machines
from bench.report.page import write_page


def _matching(kind: str, names: list[str], globs: list[str] | None) -> set[str]:
    chosen: set[str] = set()
    for glob in globs or ["*"]:
        if not (found := fnmatch.filter(names, glob)):
            sys.exit(f"no {kind} is named {glob}; there are {', '.join(names)}")
        chosen.update(found)
    return chosen


def _plot(censuses: list[digest.Census], path: Path) -> None:
    if not censuses:
        sys.exit("these results hold no census to plot")
    try:
        from bench.report.chart import draw_censuses  # nothing else needs Matplotlib

        draw_censuses(censuses, path)
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"{path} cannot be drawn: {error}")


def report(
    folder: Path,
    page: Path,
    family_globs: list[str] | None,
    machine_globs: list[str] | None,
    plot: Path | None = None,
) -> None:
    """The page holds all results, so a report of only some leaves it alone."""
    try:
        machines = load_machines(folder)
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"{folder} holds no readable results: {error!r}")
    if not machines:
        sys.exit("there are no results to report; `python -m bench run -o` writes them")
    families = _matching("family", cases.family_names(), family_globs)
    names = _matching("machine", [machine.name for machine in machines], machine_globs)
    chosen = [x for x in machines if x.name in names]
    if not (text := cases.every_case(chosen, families)):
        sys.exit(f"there are no results of these families on {', '.join(sorted(names))}")
    if not (family_globs or machine_globs):
        try:
            write_page(page, machines)
        except (ImportError, OSError, ValueError) as error:
            sys.exit(f"{page} cannot be rewritten: {error}. --family '*' only prints the cases")
    if plot:
        _plot([each for each in digest.censuses(chosen) if each.family.name in families], plot)
    print(text)
