"""`python -m bench run`: measures families, printing each case as it ends."""

import datetime
import re
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from bench import causes, machine, score
from bench.families import LOSS, Case, Family
from bench.native import Libraries
from bench.process import FamilyProcess, MatloomCrashError, set_environment
from bench.results import Results
from bench.timing import OURS


def say(text: str) -> None:
    print(text, flush=True)


def case_line(family: Family, row: score.Row) -> str:
    line = f"{row['case']:<34} {row['threads'] or 'GPU':>3}"
    if not score.failure(row):
        seconds, share = row["times"][OURS]["seconds"], score.share_of_limit(row)
        line += f" {score.duration(seconds):>9} {score.rate(row, seconds):>6}"
        line += f" {share:4.0%}" if share else "    -"
        for comparison in family.comparisons:
            if (best := score.ratio(row, comparison)) and best.peer != score.LIMIT:
                line += f" | {best.value:5.2f}x {best.peer} {score.peer_figure(row, best)}"
        if costs := score.preparations(row):
            line += " | preparation: " + ", ".join(f"{x} {costs[x]:.1f}" for x in sorted(costs))
    for label, fault in row["faults"].items():
        line += f"\n    {'FAILED' if label.startswith(OURS) else 'excluded'}: {label}: {fault}"
    return line


def summary_line(family: Family, figure: score.Figure) -> str:
    line = (
        f"{family.name} / {figure.comparison.label} / {figure.where}: {figure.mean:.2f}, "
        f"worst {figure.worst.value:.2f} ({figure.worst.case})"
    )
    if figure.comparison.lost is not None:
        line += f", {figure.lost:.0%} under {LOSS}"
    if figure.under_floor:
        line += f", {len(figure.under_floor)} under the floor"
    return f"{line} [{figure.target}] {figure.verdict}" if figure.target else line


def summary_lines(family: Family, rows: list[score.Row]) -> list[str]:
    lines = []
    for figure in score.figures(family, rows):
        lines.append(summary_line(family, figure))
        lines += [f"    {line}" for line in causes.explain(family, figure, rows)]
    return lines


@dataclass(frozen=True)
class Choice:
    """Which of a family's cases run."""

    match: re.Pattern[str]
    types: list[str] | None = None  # of A
    drawn: int | None = None  # the most of a census's, for each type

    def of(self, family: Family) -> list[Case]:
        seen: Counter[str] = Counter()
        cases = []
        for case in family.cases:
            kind = case.types[0]
            if self.match.search(case.name) and kind in (self.types or [kind]):
                seen[kind] += 1
                if not (family.drawn and self.drawn and seen[kind] > self.drawn):
                    cases.append(case)
        return cases


@dataclass
class Run:
    libraries: Libraries
    results: Results
    thread_counts: list[int]
    rounds: int
    choice: Choice
    isa: str | None
    process: FamilyProcess | None = None  # that of the latest family

    def all(self, families: list[Family]) -> bool:
        """True unless matloom gave a wrong answer or crashed. A missed target is no failure."""
        summary, failures = [], []
        for family in families:
            start = time.perf_counter()
            rows: list[score.Row] = []
            try:
                self._family(family, rows)
            except MatloomCrashError as error:
                self._close()
                failures.append(f"FAILED: {family.name}, after {len(rows)} results: {error}")
            wrong = dict.fromkeys(row["case"] for row in rows if score.failure(row))
            failures += [f"FAILED: {family.name}: {name}" for name in wrong]
            lines = summary_lines(family, rows)
            if lines:
                lines += score.preparation_summary(rows)
                seed = f", with --seed {family.seed}" * family.drawn
                lines.append(f"{family.name} took {time.perf_counter() - start:.0f} s{seed}")
                say("\n".join(lines))
            summary += lines
        self._close()
        say("\n".join(("", "== summary", *summary, *failures) if len(families) > 1 else failures))
        return not failures

    @cached_property
    def _limits(self) -> dict[int, machine.Limits]:
        limits = machine.measure_limits(self.libraries, self.thread_counts)
        for threads, rates in limits.items():
            listed = ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items())
            say(f"limits on {threads}, in GB/s and Gop/s: {listed}")
        return limits

    def _close(self) -> None:
        if self.process:
            self.process.close()
        self.process = None

    def _family(self, family: Family, rows: list[score.Row]) -> None:
        cases = self.choice.of(family)
        files = [case.matrix for case in family.cases if case.matrix and case.matrix.path]
        if family.sparse and not files:
            say(f"\n== {family.name}")
            say("skipped: it needs --matrices, a folder of Matrix Market files")
            return
        if not cases:
            return
        say(f"\n== {family.name}: case, threads, time, Gop/s, share of limit | ratio, peer, Gop/s")
        if family.requires and not machine.has_flag(family.requires):
            say(f"skipped: this CPU lacks {family.requires}")
            return
        if family.interface == "sycl" and machine.cpu_count() not in self.thread_counts:
            say("skipped: a SYCL device that is the CPU runs on all threads")
            return
        isa = family.isa or self.isa
        set_environment(isa)
        chosen = replace(family, cases=cases) if family.drawn else family
        if self.process and self.process.family.interface == family.interface == "cuda":
            self.process.switch_to(chosen)
        else:
            self._close()
        limits = {} if family.interface == "cuda" else self._limits
        process = self.process = self.process or FamilyProcess(chosen, self.libraries)
        try:
            setup = process.setup
            if "skipped" in setup:
                say(f"skipped: {setup['skipped']}")
                return
            if family.interface == "cuda":
                limits = {0: {"memory": setup.pop("copy_bandwidth")}}
                say(f"copy bandwidth: {limits[0]['memory'] / 1e9:.0f} GB/s")
            if family.interface == "sycl":
                limits = {machine.cpu_count(): limits[machine.cpu_count()]}
            if family.drawn:
                limits = {max(limits): limits[max(limits)]}
                setup["seed"] = family.seed
                say(f"seed: {family.seed}")
            setup.update(date=datetime.date.today().isoformat(), isa=isa, limits=limits)
            if family.sparse:  # a report has no folder to find the cases in
                setup["matrices"] = {each.name: each.is_complex for each in files}
            absent = setup.setdefault("absent", {})
            say("; ".join(f"{name}: {text}" for name, text in setup["peers"].items()))
            for case in cases:
                for threads, rates in limits.items():
                    if family.serial and threads > 1:
                        continue
                    rows.append(self._row(process, case, threads, rates, isa if threads else None))
                    absent.update(dict.fromkeys(process.crashed, "crashed"))
                    self.results.add(family, setup, rows[-1])
                    say(case_line(family, rows[-1]))
            for name, reason in absent.items():
                say(f"absent: {name}: {reason}")
        finally:
            self.results.save()

    def _row(
        self,
        process: FamilyProcess,
        case: Case,
        threads: int,
        rates: machine.Limits,
        isa: str | None,
    ) -> score.Row:
        try:
            record = process.measure(case, threads, self.rounds)
        except MatloomCrashError as error:
            raise MatloomCrashError(f"{error}, in {case.name}") from None
        case = replace(case, entries=record.get("entries", 0))
        row = {"case": case.name, "threads": threads, "operations": case.operations}
        return row | record | {"floor_seconds": machine.floor_seconds(case, rates, isa)}
