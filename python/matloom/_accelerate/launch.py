"""`matloom run`: becomes an interpreter that starts under `accelerate()`.

A real interpreter then gives the program its arguments, path, tracebacks, signals and exit status.
"""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from matloom import _accelerate
from matloom._accelerate._numpy import SHORT_SPIN

USAGE = "matloom run [--report] (SCRIPT | -m MODULE) [ARGS ...]"

_HELP = f"""usage: {USAGE}

Run a Python program, unchanged, with the matrix products of NumPy, SciPy and
PyTorch on matloom wherever that is faster.

options:
  -h, --help  show this help message and exit
  --report    at exit, list the products that took the most time"""


def launch(arguments: Sequence[str]) -> NoReturn:
    """`arguments` follow the word `run`. All but our own options go to Python."""
    environment, arguments = dict(os.environ), list(arguments)
    while arguments[:1] == ["--report"]:
        environment["_MATLOOM_REPORT"] = arguments.pop(0)
    if arguments[:1] in (["-h"], ["--help"]):
        print(_HELP)
        raise SystemExit(0)
    if fault := _fault(arguments):
        print(f"usage: {USAGE}\nmatloom run: error: {fault}", file=sys.stderr)
        raise SystemExit(2)

    startup = os.path.join(_accelerate.__path__[0], "startup")
    if (paths := environment.get("PYTHONPATH")) is not None:
        environment["_MATLOOM_PYTHONPATH"] = paths
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, (startup, paths)))
    environment.setdefault("OPENBLAS_THREAD_TIMEOUT", str(SHORT_SPIN))
    os.execve(sys.executable, [sys.executable, *_options(), *arguments], environment)


def _options() -> list[str]:
    """Those of the interpreter in `python OPTIONS -m matloom run`."""
    if sys.modules["__main__"].__spec__ is None:  # the `matloom` script
        return []
    # The last is `-m`, with other letters before it or with the module's name after it.
    words = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    *options, last = words if words[-1].startswith("-") else words[:-1]
    letters = last.partition("m")[0]
    return options if letters == "-" else [*options, letters]


def _fault(arguments: Sequence[str]) -> str | None:
    if not arguments:
        return "name a script or a module"
    if _options() and (sys.flags.ignore_environment or sys.flags.no_site):
        return "Python's options -E, -I and -S keep matloom out"
    first = arguments[0]
    if first.startswith("-") and first not in ("-", "--") and first[:2] not in ("-m", "-c"):
        return f"unknown option {first}: Python's own go in `python OPTIONS -m matloom run`"
    return None
