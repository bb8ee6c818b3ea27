"""Runs clang-tidy on each of our source files that a build folder compiles. `lint` calls it.

    python scripts/tidy.py BUILD [FILE ...]

Parsing the standard library, GoogleTest and nanobind would take most of the time, so they are
precompiled. Our own headers are not, and are checked with every file that includes them.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")
# The analyzer's steps for each function. A kernel's loops use up any number, and five times as many
# double the time for such a file.
ANALYZER = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=5000"]
STANDARD = ["algorithm", "atomic", "complex", "functional", "memory", "mutex", "sstream", "vector"]
# Clang does not know GCC's -fno-tree flags. The others change only the code that is generated, but
# a precompiled header is refused unless they agree.
IGNORED = re.compile(r"-(O|W|fPI|fvisibility|fno-tree-|ffp-contract|fno-strict-aliasing).*")
# These change what the headers declare.
NEED_OWN_PARSE = ("-m", "-fopenmp")


def commands(build: Path) -> dict[Path, list[str]]:
    """The compiler's flags for each source file."""
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = [x for x in words[1 : words.index("-o")] if not IGNORED.fullmatch(x)]
        found[Path(entry["file"]).resolve()] = [*flags, "-w", "-fno-caret-diagnostics"]
    return found


def headers_for(flags: list[str]) -> list[str]:
    """What to precompile for a file with these flags."""
    if any(x.startswith(NEED_OWN_PARSE) for x in flags):
        return []
    if "-Dmatloom_python_EXPORTS" in flags:
        return ["nanobind/nanobind.h", *STANDARD]
    if any(x.startswith("-DGTEST_") for x in flags):
        return ["gtest/gtest.h", "random", "thread", *STANDARD]
    return STANDARD


def precompile(headers: list[str], flags: list[str], source: Path) -> list[str]:
    """Gives the flags that load the result. Only the Clang beside clang-tidy can make it."""
    clang = Path(shutil.which(CLANG_TIDY) or CLANG_TIDY).resolve().with_name("clang++")
    if not headers or not clang.exists():
        return []
    source.write_text("".join(f"#include <{name}>\n" for name in headers))
    output = str(source.with_suffix(".pch"))
    # A file may define more macros than its precompiled header did, but no fewer.
    common = [x for x in flags if not x.startswith("-D") or x == "-DNDEBUG"]
    if "-include" in common:
        at = common.index("-include")
        del common[at : at + 2]
    subprocess.run(
        [clang, *common, "-fpch-instantiate-templates", "-xc++-header", source, "-o", output],
        check=True,
    )
    return ["-include-pch", output]


def main(build: Path, files: list[Path]) -> int:
    known = commands(build)
    precompiled: dict[tuple[str, ...], list[str]] = {}
    jobs = []
    for file in files:
        if (flags := known.get(file.resolve())) is None:
            print(f"clang-tidy skips {file}, which this configuration does not compile")
            continue
        headers = tuple(headers_for(flags))
        if headers not in precompiled:
            source = build / f"precompiled_{len(precompiled)}.hpp"
            precompiled[headers] = precompile(list(headers), flags, source)
        jobs.append([CLANG_TIDY, "--quiet", str(file), "--", *precompiled[headers], *flags])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        statuses = list(pool.map(lambda job: subprocess.call([*job, *ANALYZER]), jobs))
    return 1 if any(statuses) or not jobs else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(x) for x in sys.argv[2:]]))
