"""Chooses the cases of `python -m bench programs`, and races them."""

import argparse
import fnmatch
import sys

from bench.results import Results
from bench.whole.catalogue import CASES, FAMILIES, ORDINARY, Case
from bench.whole.race import Race


def choose(options: argparse.Namespace) -> list[Case]:
    groups = {family.name: family.group for family in FAMILIES}
    chosen = set()
    for glob in options.family or ["*"]:
        if not (names := fnmatch.filter(groups, glob)):
            sys.exit(f"no family is named {glob}; there are {', '.join(groups)}")
        chosen |= {groups[name] for name in names}
    device = "cuda" if options.torch else options.device
    cases = [
        case
        for case in CASES
        if case.group in chosen and device in case.devices and options.match.search(case.name)
    ]
    if not cases:
        sys.exit(f"no case of these families matches on {device}")
    return cases


def race(options: argparse.Namespace, cases: list[Case], results: Results) -> bool:
    settings = {name: getattr(options, name) for name in ("device", "torch", "small")}
    rounds = options.rounds or (5 if options.device == "cpu" else 3)
    job = Race(settings, [ORDINARY, *options.contenders], rounds, options.timeout)
    return job.all(cases, results)
