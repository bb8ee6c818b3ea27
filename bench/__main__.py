"""The command line: `python -m bench run`, `scaling`, `dask` and `report`."""

import argparse
import fnmatch
import math
import os
import re
import sys
from pathlib import Path

from bench import cluster, machine, scaling
from bench.families import load_families
from bench.matrices import list_matrices
from bench.native import Libraries
from bench.results import Results
from bench.run import Run

ROOT = Path(__file__).parent.parent


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise ValueError(text)
    return value


def factor(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise ValueError(text)
    return value


def thread_list(text: str) -> list[int]:
    return sorted({machine.cpu_count() if x == "all" else count(x) for x in text.split(",")})


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("run", help="measure matloom and its peers").add_argument
    add("--family", nargs="+", action="extend", help="names or globs such as 'cpu-*' (all)")
    add("--match", type=pattern, default="", metavar="REGEX", help="only cases so named")
    add("--threads", type=thread_list, default="1,all", help="thread counts (1,all)")
    add("--rounds", type=count, default=5, help="samples of each contender (5)")
    add("--build", type=Path, default=ROOT / "build/bench", help="CMake's folder (build/bench)")
    add("--peers", type=Path, action="append", default=[], metavar="DIR", help="search it first")
    add("--matrices", type=Path, metavar="DIR", help="the sparse families' .mtx and .mtx.gz files")
    add("-o", "--output", type=Path, metavar="FILE", help="the JSON file to add the results to")
    add = commands.add_parser("scaling", help="products at ten times the size").add_argument
    add("--device", choices=list(scaling.SCALES), default="cpu", help="(cpu)")
    add("--scale", type=factor, help="of the smaller cases (0.1, or 1 on a GPU)")
    add("--rounds", type=count, default=5, help="samples of each product (5)")
    add("--build", type=Path, default=ROOT / "build/bench", help="CMake's folder (build/bench)")
    add("--peers", type=Path, action="append", default=[], metavar="DIR", help="search it first")
    add("-o", "--output", type=Path, metavar="FILE", help="the JSON file to add the results to")
    add = commands.add_parser("dask", help="compare with dask.array on local clusters").add_argument
    add("--size", type=count, default=4096, help="M, N and K (4096)")
    add("--chunks", type=count, nargs="+", default=[512, 1024, 2048], help="(512 1024 2048)")
    add("--types", choices=["f32", "f64"], nargs="+", default=["f32", "f64"], help="(both)")
    add("--workers", type=count, default=2, help="processes, which share all CPUs (2)")
    add("--rounds", type=count, default=5, help="samples of each contender (5)")
    add("--build", type=Path, default=ROOT / "build/bench", help="CMake's folder (build/bench)")
    commands.add_parser("report", help="rewrite docs/performance.md from bench/results/*.json")
    return parser


def find_build(build: Path, *peers: Path) -> Libraries:
    if not (build / "bench/bench_matloom.so").exists():
        sys.exit(f"{build} holds no build with -DMATLOOM_BENCH=ON; name one with --build")
    return Libraries(build, peers)


def open_results(path: Path | None) -> Results:
    isa = os.environ.get("MATLOOM_ISA")
    try:
        return Results(path, machine.cpu_name() + (f", as {isa}" if isa else ""))
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")


def run(options: argparse.Namespace) -> bool:
    try:
        families = load_families(list_matrices(options.matrices) if options.matrices else ())
    except (OSError, ValueError) as error:
        sys.exit(f"{options.matrices}: {error}")
    chosen = {}
    for glob in options.family or ["*"]:
        if not (names := fnmatch.filter(families, glob)):
            sys.exit(f"no family is named {glob}; there are {', '.join(families)}")
        chosen.update({name: families[name] for name in names})
    cases = [case for family in chosen.values() for case in family.cases]
    if cases and not any(options.match.search(case.name) for case in cases):
        sys.exit(f"no case matches {options.match.pattern}")
    libraries = find_build(options.build, *options.peers)
    results, isa = open_results(options.output), os.environ.get("MATLOOM_ISA")
    job = Run(libraries, results, options.threads, options.rounds, options.match, isa)
    return job.all(list(chosen.values()))


def measure_scaling(options: argparse.Namespace) -> None:
    libraries, results = find_build(options.build, *options.peers), open_results(options.output)
    try:
        scaling.measure(libraries, results, options.device, options.scale, options.rounds)
    except (ImportError, OSError, RuntimeError) as error:
        sys.exit(f"FAILED: {error}")


def main() -> None:
    options = make_parser().parse_args()
    if options.command == "report":
        from bench.report import write_report  # only a report needs Matplotlib

        write_report(sorted((ROOT / "bench/results").glob("*.json")), ROOT / "docs/performance.md")
    elif options.command == "scaling":
        measure_scaling(options)
    elif options.command == "dask":
        cluster.compare(options)
    elif not run(options):
        sys.exit(1)


if __name__ == "__main__":
    main()
