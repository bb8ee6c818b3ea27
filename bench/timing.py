"""Times the contenders of one case on the CPU: interleaved, each warm and alone, and checked."""

import contextlib
import math
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.workload import Workload

OURS = "matloom"

WARM_SECONDS = 0.004  # wakes the threads and fills the caches
STRETCH_SECONDS = 0.010
LONG_CALL_SECONDS = 0.025  # a call this long gains nothing from warming
SETTLE_SECONDS = 0.2  # longer than any pool spins

# A peer stops being repeated once, after so many rounds, even its best time is this many times
# the median of another that it competes with.
OUTCLASSED = {1: 2.5, 2: 1.6, 3: 1.25}
# So does a peer that has used this many seconds and is this many times slower than matloom.
HOPELESS_SECONDS = 0.15
HOPELESS_RATIO = 10


def _nothing() -> None:
    pass


@dataclass
class Contender:
    """One way to compute a case."""

    peer: str
    work: Workload
    run: Callable[[int], float]  # makes so many calls and returns their seconds
    variant: str = ""
    prepare: Callable[[], object] = _nothing  # claims settings that contenders share
    finish: Callable[[], object] = _nothing  # brings the result into `work.c`
    kernel: str = ""
    starts_warm: bool = False  # its first call sets nothing up, so it can serve as a sample

    samples: list[float] = field(default_factory=list)  # seconds a call
    busy_cpus: list[float] = field(default_factory=list)
    fault: str | None = None

    @property
    def label(self) -> str:
        return f"{self.peer} ({self.variant})" if self.variant else self.peer

    @property
    def seconds(self) -> float:
        return statistics.median(self.samples)


def _others_running() -> bool:
    for task in Path("/proc/self/task").iterdir():
        if int(task.name) != threading.get_native_id():
            with contextlib.suppress(OSError):  # the thread has ended
                if (task / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R"):
                    return True
    return False


def settle() -> None:
    """Waits until every other thread sleeps.

    The process's CPU time would tell the same, but it lags by a scheduler tick of up to 10 ms.
    """
    deadline = time.perf_counter() + SETTLE_SECONDS
    while _others_running() and time.perf_counter() < deadline:
        time.sleep(0.0005)


def _warm(contender: Contender) -> float:
    """Runs for a short while, and returns the latest seconds a call."""
    count, spent = 1, 0.0
    while True:
        seconds = contender.run(count)
        spent += seconds
        if spent >= WARM_SECONDS:
            return seconds / count
        count *= 2


def _take_sample(contender: Contender) -> None:
    first = not contender.samples
    (contender.work.poison if first else contender.work.poison_sample)()
    settle()
    contender.prepare()
    estimate = contender.run(1) if first else min(contender.samples)
    if first and contender.starts_warm and estimate > HOPELESS_SECONDS:
        contender.samples.append(estimate)
    else:
        if first:
            contender.work.poison_sample()
        if estimate < LONG_CALL_SECONDS:
            estimate = _warm(contender)
        count = math.ceil(STRETCH_SECONDS / estimate)
        cpu_before = time.process_time()
        seconds = contender.run(count)
        contender.busy_cpus.append((time.process_time() - cpu_before) / seconds)
        contender.samples.append(seconds / count)
    contender.finish()
    contender.fault = contender.work.fault(whole=first)


def worth_repeating(peer: Contender, everyone: list[Contender], groups: list[list[str]]) -> bool:
    """Whether more samples of a peer could change a figure by much."""
    times = [(each.peer, each.seconds) for each in everyone if each.samples and not each.fault]
    best = min(peer.samples)
    if len(peer.samples) == 1 and best < LONG_CALL_SECONDS:
        return True  # one short stretch may have been unlucky
    ours = min((seconds for name, seconds in times if name == OURS), default=math.inf)
    if sum(peer.samples) > HOPELESS_SECONDS and best > HOPELESS_RATIO * ours:
        return False
    margin = OUTCLASSED[min(len(peer.samples), max(OUTCLASSED))]
    return any(
        best <= margin * min(seconds for name, seconds in times if name in group)
        for group in groups
        if peer.peer in group
    )


def race(
    contenders: list[Contender],
    groups: list[list[str]],
    rounds: int,
    announce: Callable[[str], None],
) -> None:
    """Fills in each contender's samples or fault. `announce` is told which peer runs next."""
    for turn in range(rounds):
        running = [
            each
            for each in contenders
            if not each.fault
            and (turn == 0 or each.peer == OURS or worth_repeating(each, contenders, groups))
        ]
        for contender in running if turn % 2 == 0 else reversed(running):
            announce(contender.peer)
            try:
                _take_sample(contender)
            except (RuntimeError, TypeError, ValueError) as error:
                contender.fault = f"raised {error}"
