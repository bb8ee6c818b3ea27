"""What `matloom run --report` prints: the products that took the most time."""

import atexit
import os
import sys
from typing import NamedTuple

from matloom._core import hooks

_ROWS = 20


class Row(NamedTuple):
    call: str
    count: int  # type: ignore[assignment]
    seconds: float
    by_matloom: bool
    reason: str


def start() -> None:
    """Forgets what was recorded, and records the hosts' products from now on."""
    hooks.set_reporting(True)


def stop() -> None:
    hooks.set_reporting(False)


def products() -> list[Row]:
    """The costliest first."""
    return sorted((Row(*row) for row in hooks.reported()), key=lambda x: -x.seconds)


def text() -> str:
    rows = products()
    if not rows:
        return "matloom: the program ran no product that matloom can see"
    total, ours = (sum(x.seconds for x in rows if x.by_matloom or every) for every in (True, False))
    width = max(len(x.call) for x in rows[:_ROWS])
    count = sum(x.count for x in rows)
    lines = [
        f"matloom: {count} product{'s' * (count != 1)} took {total:.3f} s, "
        f"{ours / (total or 1):.0%} of it on matloom's kernels",
        f"{'seconds':>9} {'count':>8}  {'product (M x N x K)':<{width}}  ran on",
    ]
    for x in rows[:_ROWS]:
        who = "matloom" if x.by_matloom else "the host"
        lines.append(f"{x.seconds:9.4f} {x.count:8}  {x.call:<{width}}  {who}: {x.reason}")
    if rest := rows[_ROWS:]:
        seconds, count = sum(x.seconds for x in rest), sum(x.count for x in rest)
        lines.append(f"{seconds:9.4f} {count:8}  {len(rest)} other kinds")
    return "\n".join(lines)


def print_at_exit() -> None:
    """In this process only, and not in its forked children."""
    process = os.getpid()

    @atexit.register
    def finish() -> None:
        if os.getpid() == process and sys.__stderr__ is not None:
            print(text(), file=sys.__stderr__)

    os.register_at_fork(after_in_child=stop)
    start()
