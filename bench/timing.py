"""Times the contenders of one case on the CPU: interleaved, each warm and alone, and checked."""

import contextlib
import math
import os
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace

from bench.families import LOSS
from bench.workload import Workload

OURS = "matloom"
FORCED = "matloom forced"  # each plan that the planner did not choose

SETTLE_SECONDS = 0.2  # longer than any pool spins
SET_UP_SECONDS = 0.05  # a first call under this may have gone to generating a kernel
STAT_BYTES = 64  # of a thread's status line: enough for its number, name and state

# A peer stops being repeated once, after so many rounds, even its best time is this many times
# the median of another that it competes with.
OUTCLASSED = {1: 2.5, 2: 1.6, 3: 1.25}
# So does a peer that has used this many seconds and is this many times slower than matloom.
HOPELESS_SECONDS = 0.15
HOPELESS_RATIO = 10
USUAL_SPREAD = 1.15
FEWEST_ROUNDS = 3  # for a median to shed one bad sample


@dataclass(frozen=True)
class Pace:
    """How many seconds a race spends on what."""

    warm: float = 0.004  # wakes the threads and fills the caches
    stretch: float = 0.010
    long_call: float = 0.025  # a call this long gains nothing from warming
    long_first_call: float = HOPELESS_SECONDS  # is a sample, for a contender that starts warm
    enough: float = math.inf  # a race this old ends once it has had the fewest rounds
    plenty: float = math.inf  # and one whose samples add up to this ends after any round
    # With samples on both sides of a loss, a race may take this many times its rounds and plenty.
    overtime: int = 1
    warm_up_confirms: bool = False  # a slow first sample, which then needs no second
    threaded: bool = True  # otherwise a turn leaves no threads for the next to wait for


THOROUGH = Pace()
# For families of hundreds of cases, whose mean evens out what shorter samples add in noise.
BRISK = Pace(
    warm=0.001,
    stretch=0.002,
    long_call=0.01,
    long_first_call=0.015,
    enough=0.06,
    warm_up_confirms=True,
)
# A few of a census's cases would take most of its time, and long calls vary the least.
CENSUS = replace(BRISK, enough=0.04, plenty=0.15, overtime=3)


def _nothing() -> None:
    pass


@dataclass
class Outcome:
    """What is recorded of one way to compute a case."""

    peer: str
    _: KW_ONLY
    variant: str = ""
    kernel: str = ""
    first_seconds: float | None = None  # of preparing a sparse matrix and its first product
    samples: list[float] = field(default_factory=list)  # seconds a call
    busy_cpus: list[float] = field(default_factory=list)
    error: float | None = None  # relative, in the Frobenius norm
    fault: str | None = None

    @property
    def label(self) -> str:
        return f"{self.peer} ({self.variant})" if self.variant else self.peer

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)


@dataclass
class Contender(Outcome):
    """One way to compute a case on the CPU."""

    work: Workload
    run: Callable[[int], float]  # makes so many calls and returns their seconds
    _: KW_ONLY
    prepare: Callable[[], object] = _nothing  # claims settings that contenders share
    finish: Callable[[], object] = _nothing  # brings the result into `work.c`
    starts_warm: bool = False  # its first call sets nothing up, so it can serve as a sample
    warm_up_seconds: float = math.inf  # a call, at the end of the latest warm-up


def _others_running(process: int | str) -> bool:
    for task in os.listdir(f"/proc/{process}/task"):
        if int(task) != threading.get_native_id():
            ended = contextlib.suppress(OSError)
            with ended, open(f"/proc/{process}/task/{task}/stat", "rb", buffering=0) as stat:
                if stat.read(STAT_BYTES).rpartition(b") ")[2].startswith(b"R"):
                    return True
    return False


def settle(process: int | str = "self") -> None:
    """Waits until every thread of a process sleeps, but for the caller.

    The process's CPU time would tell the same, but it lags by a scheduler tick of up to 10 ms.
    """
    deadline = time.perf_counter() + SETTLE_SECONDS
    while _others_running(process) and time.perf_counter() < deadline:
        time.sleep(0.0005)


def _warm(contender: Contender, pace: Pace) -> float:
    """Runs for a short while, and returns the latest seconds a call."""
    count, spent = 1, 0.0
    while True:
        seconds = contender.run(count)
        spent += seconds
        if spent >= pace.warm:
            return seconds / count
        count *= 2


def _take_sample(contender: Contender, pace: Pace) -> None:
    first = not contender.samples
    (contender.work.poison if first else contender.work.poison_sample)()
    if pace.threaded:
        settle()
    contender.prepare()
    estimate = contender.run(1) if first else min(contender.samples)
    if first and contender.starts_warm and estimate > pace.long_first_call:
        contender.samples.append(estimate)
    else:
        if first:
            if not contender.starts_warm and pace.long_call <= estimate < SET_UP_SECONDS:
                estimate = contender.run(1)
            contender.work.poison_sample()
        if estimate < pace.long_call:
            contender.warm_up_seconds = _warm(contender, pace)
            estimate = min(estimate, contender.warm_up_seconds)  # waking may fill a short warm-up
        count = math.ceil(pace.stretch / estimate)
        cpu_before = time.process_time()
        seconds = contender.run(count)
        contender.busy_cpus.append((time.process_time() - cpu_before) / seconds)
        contender.samples.append(seconds / count)
    contender.finish()
    contender.fault = contender.work.fault(whole=first)


def worth_repeating(
    peer: Contender, everyone: list[Contender], groups: list[list[str]], pace: Pace = THOROUGH
) -> bool:
    """Whether more samples of a peer could change a figure by much."""
    times = [(each.peer, each.seconds) for each in everyone if each.samples and not each.fault]
    best = min(peer.samples)
    if len(peer.samples) == 1 and best < pace.long_call:  # one short stretch may have been unlucky
        if not pace.warm_up_confirms:
            return True
        best = min(best, peer.warm_up_seconds)
    ours = min((seconds for name, seconds in times if name == OURS), default=math.inf)
    if sum(peer.samples) > HOPELESS_SECONDS and best > HOPELESS_RATIO * ours:
        return False
    margin = OUTCLASSED[min(len(peer.samples), max(OUTCLASSED))]
    return any(
        best <= margin * min(seconds for name, seconds in times if name in group)
        for group in groups
        if peer.peer in group
    )


def is_undecided(contenders: list[Contender]) -> bool:
    """Whether some samples would make the case a loss, and others would not."""
    timed = [each for each in contenders if each.samples and not each.fault]
    ours = [x for each in timed if each.peer == OURS for x in each.samples]
    peer = min((x for x in timed if x.peer != OURS), key=lambda x: x.seconds, default=None)
    if not ours or not peer:
        return False
    # One sample says nothing of the spread.
    slack = USUAL_SPREAD if len(ours) == 1 else 1
    return min(peer.samples) / max(ours) / slack < LOSS < max(peer.samples) / min(ours) * slack


def race(
    contenders: list[Contender],
    groups: list[list[str]],
    rounds: int,
    announce: Callable[[str], None],
    pace: Pace = THOROUGH,
) -> None:
    """Fills in each contender's samples or fault. `announce` is told which peer runs next."""
    settle()
    start = time.perf_counter()
    for turn in range(rounds * pace.overtime):
        spent = sum(sum(each.samples) for each in contenders)
        is_old = turn >= FEWEST_ROUNDS and time.perf_counter() - start > pace.enough
        is_over = turn >= rounds or is_old or spent > pace.plenty
        may_go_on = pace.overtime > 1 and spent <= pace.plenty * pace.overtime
        if is_over and not (may_go_on and is_undecided(contenders)):
            break
        running = [
            each
            for each in contenders
            if not each.fault
            and (turn == 0 or each.peer == OURS or worth_repeating(each, contenders, groups, pace))
        ]
        for contender in running if turn % 2 == 0 else reversed(running):
            announce(contender.peer)
            try:
                _take_sample(contender, pace)
            except (RuntimeError, TypeError, ValueError) as error:
                contender.fault = f"raised {error}"
