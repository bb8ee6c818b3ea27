"""The command line: `python -m bench programs`, `run`, `scaling`, `dask`, `merge` and `report`."""

import argparse
import fnmatch
import math
import os
import random
import re
import signal
import sys
from pathlib import Path

from bench import cluster, machine, scaling
from bench.families import DTYPES, load_families
from bench.matrices import list_matrices
from bench.native import Libraries
from bench.report.command import report
from bench.results import Results, merge_results
from bench.run import Choice, Run
from bench.whole import command as programs
from bench.whole.catalogue import CONTENDERS

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "bench/results"
SEEDS = 10**9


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
    add = commands.add_parser("programs", help="time whole programs and calls").add_argument
    add("--device", choices=["cpu", "cuda"], default="cpu", help="(cpu)")
    add("--family", nargs="+", action="extend", help="names or globs such as 'programs' (all)")
    add("--match", type=pattern, default="", metavar="REGEX", help="only cases so named")
    add("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="(all)")
    add("--rounds", type=count, help="passes of each contender (5, or 3 on a GPU)")
    add("--timeout", type=factor, default=60, help="seconds before a contender is given up (60)")
    add("--torch", action="store_true", help="run the GPU's cases and code on the CPU")
    add("--small", action="store_true", help="use toy sizes")
    add("-o", "--output", type=Path, metavar="PATH", help="a JSON file, or a folder for one")
    add = commands.add_parser("run", help="measure matloom and its peers").add_argument
    add("--family", nargs="+", action="extend", help="names or globs such as 'cpu-*' (all)")
    add("--match", type=pattern, default="", metavar="REGEX", help="only cases so named")
    add("--types", nargs="+", choices=DTYPES, metavar="TYPE", help="only these types of A (all)")
    add("--seed", type=int, help="what a census draws its cases from (a new one)")
    add("--cases", type=count, help="only the first so many of a census, for each type (all)")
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
    add = commands.add_parser("merge", help="add results to those in bench/results").add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="written by `programs` or `run`")
    add = commands.add_parser(
        "report",
        help="print every case in bench/results, and rewrite docs/performance.md",
        description="Prints every case in bench/results. Without options, it also rewrites the "
        "tables and the chart of docs/performance.md.",
    ).add_argument
    add("--family", nargs="+", action="extend", help="names or globs such as 'gpu-*' (all)")
    add("--machine", nargs="+", action="extend", help="results files' names or globs (all)")
    add("--results", type=Path, metavar="PATH", help="a results file or folder (bench/results)")
    add("--plot", type=Path, metavar="FILE", help="draw each census there, as .svg or .png")
    return parser


def find_build(build: Path, *peers: Path) -> Libraries:
    if not (build / "bench/bench_matloom.so").exists():
        sys.exit(f"{build} holds no build with -DMATLOOM_BENCH=ON; name one with --build")
    return Libraries(build, peers)


def open_results(path: Path | None, note: str = "") -> Results:
    isa = os.environ.get("MATLOOM_ISA")
    try:
        return Results(path, machine.cpu_name() + (f", as {isa}" if isa else "") + note)
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")


def run(options: argparse.Namespace) -> bool:
    seed = random.randrange(SEEDS) if options.seed is None else options.seed
    try:
        families = load_families(list_matrices(options.matrices) if options.matrices else (), seed)
    except (OSError, ValueError) as error:
        sys.exit(f"{options.matrices}: {error}")
    chosen = {}
    for glob in options.family or ["*"]:
        if not (names := fnmatch.filter(families, glob)):
            sys.exit(f"no family is named {glob}; there are {', '.join(families)}")
        chosen.update({name: families[name] for name in names})
    choice = Choice(options.match, options.types, options.cases)
    if any(x.cases for x in chosen.values()) and not any(map(choice.of, chosen.values())):
        kinds = f" in {' or '.join(options.types)}" if options.types else ""
        sys.exit(f"no case{kinds} matches {options.match.pattern or 'these families'}")
    libraries = find_build(options.build, *options.peers)
    results, isa = open_results(options.output), os.environ.get("MATLOOM_ISA")
    job = Run(libraries, results, options.threads, options.rounds, choice, isa)
    return job.all(list(chosen.values()))


def measure_programs(options: argparse.Namespace) -> bool:
    cases, path = programs.choose(options), options.output
    if path and path.suffix != ".json":
        path /= "programs.json"
    # A trial has a machine's name of its own, so that it never replaces real results.
    note = "".join(f", --{name}" for name in ("small", "torch") if getattr(options, name))
    return programs.race(options, cases, open_results(path, note))


def merge(files: list[Path]) -> None:
    for file in files:
        try:
            print(f"{file} -> {merge_results(file, RESULTS)}")
        except (OSError, ValueError) as error:
            sys.exit(f"{file}: {error}")


def measure_scaling(options: argparse.Namespace) -> None:
    libraries, results = find_build(options.build, *options.peers), open_results(options.output)
    try:
        scaling.measure(libraries, results, options.device, options.scale, options.rounds)
    except (ImportError, OSError, RuntimeError) as error:
        sys.exit(f"FAILED: {error}")


def main() -> None:
    options = make_parser().parse_args()
    if options.command == "report":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that a pager may stop reading
        families = options.family or (["*"] if options.results or options.plot else None)
        page = ROOT / "docs/performance.md"
        report(options.results or RESULTS, page, families, options.machine, options.plot)
    elif options.command == "scaling":
        measure_scaling(options)
    elif options.command == "dask":
        cluster.compare(options)
    elif options.command == "merge":
        merge(options.files)
    elif not (measure_programs if options.command == "programs" else run)(options):
        sys.exit(1)


if __name__ == "__main__":
    main()
