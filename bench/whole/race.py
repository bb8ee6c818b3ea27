"""`python -m bench programs`: times each case's contenders in turn, and prints as it goes."""

import datetime
import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from bench import machine, timing
from bench.results import Results
from bench.run import say
from bench.score import Row
from bench.whole import tables
from bench.whole.catalogue import (
    BARE_TWIN,
    CONVERTED,
    LAYERS,
    LOOP_ROUNDS,
    MESSAGES,
    ORDINARY,
    PROGRAMS,
    RUN,
    SETTING,
    TWIN,
    Case,
)
from bench.whole.process import Process, WorkerError

RETIMINGS = 3

REFEREE = "reference"
"""The process that computes the expected results. Freeing their large arrays changes how glibc
keeps its heap, which would spare a contender that did so many page faults."""

Key = tuple[str, str]  # a contender, and "PyTorch" or "NumPy"


@dataclass
class Heat:
    """The contenders that are still in one case, and why the others left."""

    running: dict[str, Process]
    faults: dict[str, str]

    def ask(self, names: Iterable[str], *request: object) -> dict[str, Any]:
        """Those named work at the same time. It returns once their threads sleep."""
        asked = {name: self.running[name] for name in names if name in self.running}
        for process in asked.values():
            process.send(*request)
        answers = {}
        for name, process in asked.items():
            try:
                answers[name] = process.receive()
            except WorkerError as error:
                self.faults[name] = str(error)
                del self.running[name]
            if process.alive:
                timing.settle(process.child.pid)
        return answers


@dataclass
class Race:
    options: dict[str, Any]  # of the programs
    contenders: list[str]
    rounds: int
    timeout: float
    processes: dict[Key, Process] = field(default_factory=dict)
    start_faults: dict[Key, str] = field(default_factory=dict)
    versions: dict[Key, dict[str, str]] = field(default_factory=dict)

    def all(self, cases: list[Case], results: Results) -> bool:
        """True unless a contender gave a wrong answer or failed. A missed target is no failure."""
        start, rows = time.perf_counter(), []
        try:
            self._start({key for case in cases for key in self._keys(case)})
            say(f"started in {time.perf_counter() - start:.0f} s\n{tables.HEADING}")
            for case in cases:
                began = time.perf_counter()
                rows.append(self._row(case))
                self._time_again(case, rows[-1])
                results.add_program(rows[-1])
                say(tables.case_line(rows[-1], time.perf_counter() - began))
        finally:
            for process in self.processes.values():
                process.close()
        say("\n".join(" | ".join(filter(None, each)) for each in tables.verdicts(rows)))
        say(f"took {time.perf_counter() - start:.0f} s")
        return not any(row["faults"] for row in rows)

    def _time_again(self, case: Case, row: Row) -> None:
        """A figure under its floor is timed three more times, and the median of all four counts.

        Each time has new processes, since a process keeps the luck of its heap's layout.
        """
        low = [] if self.options["small"] else tables.under_floor(row)
        figures = {name: [tables.ratio(row, name)] for name in low}
        for _ in range(RETIMINGS if low else 0):
            again = replace(self, contenders=[ORDINARY, *low], processes={})
            try:
                other = again._row(case)
            finally:
                for process in again.processes.values():
                    process.close()
            row["faults"] |= other["faults"]
            for name in low:
                figures[name].append(tables.ratio(other, name))
        for name, each in figures.items():
            median = statistics.median(filter(None, each))
            row["times"][name] |= {
                "seconds": row["times"][ORDINARY]["seconds"] / median,
                "figures": each,
            }

    def _keys(self, case: Case) -> list[Key]:
        all_torch = self.options["torch"] or self.options["device"] != "cpu"
        library = "PyTorch" if all_torch or case.library == "PyTorch" else "NumPy"
        idle = (BARE_TWIN, SETTING) if all_torch else ()
        names = [x for x in case.contenders if x in self.contenders and x not in idle]
        return [(x, library) for x in (*names, REFEREE)]

    def _start(self, keys: Iterable[Key]) -> None:
        """Starts, all at once, those that have no process or have lost it."""
        started = {
            key: Process(*key, self.options, self.timeout)
            for key in keys
            if key not in self.start_faults
            and not (key in self.processes and self.processes[key].alive)
        }
        self.processes |= started
        for key, process in started.items():
            try:
                self.versions[key] = process.receive()
            except WorkerError as error:
                self.start_faults[key] = f"it did not start: {error}"

    def _row(self, case: Case) -> Row:
        keys = self._keys(case)
        self._start(keys)
        heat = Heat(
            {key[0]: self.processes[key] for key in keys if key not in self.start_faults},
            {key[0]: self.start_faults[key] for key in keys if key in self.start_faults},
        )
        names = list(heat.running)
        preparations = heat.ask(names, "load", case.module, case.kind, case.arguments)
        heat.ask([CONVERTED], "convert", case.conversion)
        times = {}
        reference = heat.ask([REFEREE], "reference")
        heat.running.pop(REFEREE, None)
        if reference:
            heat.ask(names, "expect", reference[REFEREE])
            # On a CPU, warming up all at once would set their threads against each other.
            for some in [[x] for x in names] if self.options["device"] == "cpu" else [names]:
                heat.ask(some, "time")
            times = _time(
                heat,
                self.rounds * (1 if case.group in (PROGRAMS, LAYERS, MESSAGES) else LOOP_ROUNDS),
            )
        row = {
            "case": case.name,
            "group": case.group,
            "threads": machine.cpu_count() if self.options["device"] == "cpu" else 0,
            "date": datetime.date.today().isoformat(),
            "versions": self.versions.get(keys[0], {}),
            "times": times,
            "preparation": preparations.get(TWIN, 0),
            "faults": heat.faults,
        }
        return row | dict(heat.ask([RUN], "record").get(RUN, {}))


def _time(heat: Heat, rounds: int) -> dict[str, Any]:
    """Each round goes in the reverse of the last order."""
    passes: dict[str, list[tuple[float, float]]] = {name: [] for name in heat.running}
    for turn in range(rounds):
        for name in reversed(passes) if turn % 2 else passes:
            passes[name] += heat.ask([name], "time").values()
    times = {}
    for name in heat.running:
        samples, errors = zip(*passes[name], strict=True)
        times[name] = {
            "seconds": statistics.median(samples),
            "samples": samples,
            "error": max(errors),
        }
    return times
