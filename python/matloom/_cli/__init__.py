"""The `matloom` command: its arguments, and failures as one line."""

import argparse
import contextlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from matloom import _core
from matloom._cli import commands, info, progress, selftest
from matloom._cli.errors import Refusal, blame
from matloom._core import DType

# A type may be named as plans print it, or as NumPy does.
_TYPES = {_core.short_name(dtype): dtype for dtype in DType} | {
    dtype.name: dtype for dtype in DType
}


def parse_device(text: str) -> str:
    try:
        return _core.device_name(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def _parser() -> argparse.ArgumentParser:
    product = argparse.ArgumentParser(add_help=False)
    for name in "AB":
        product.add_argument(
            name.lower(),
            metavar=name,
            type=Path,
            help="a .npy, .npz, .mtx or .mm file, or its .gz, .bz2 or .xz",
        )
        product.add_argument(
            f"--transpose-{name.lower()}", action="store_true", help=f"use the transpose of {name}"
        )
    product.add_argument(
        "--device",
        type=parse_device,
        default="cpu",
        help="where to multiply: cpu (the default), cuda, sycl or hip, or with an index, as cuda:1",
    )
    product.add_argument(
        "--dtype",
        choices=_TYPES,
        metavar="TYPE",
        help="cast A and B to bool, i8 to i64, u8 to u64, f16, bf16, f32, f64, c64 or c128",
    )

    parser = argparse.ArgumentParser(
        prog="matloom", description="Multiply dense and sparse matrices held in files."
    )
    parser.add_argument("--version", action="version", version=f"matloom {_core.__version__}")
    verbs = parser.add_subparsers(dest="command", required=True)
    multiply = verbs.add_parser("multiply", parents=[product], help="compute A @ B")
    multiply.add_argument(
        "-o",
        "--output",
        metavar="C",
        type=Path,
        help="write the result to this .npy, .npz or .mtx file (default: print a preview)",
    )
    verbs.add_parser("explain", parents=[product], help="say how A @ B would be computed")
    verbs.add_parser("run", help="run a Python program, unchanged, with its products on matloom")
    verbs.add_parser("prefix", help="print the folder with the C++ library and the BLAS drop-in")
    check = verbs.add_parser("selftest", help="check and time the kernels on this machine")
    check.add_argument(
        "--device", type=parse_device, help="such as cpu, cuda or sycl:1 (default: every device)"
    )
    check.add_argument(
        "--full",
        action="store_true",
        help="try every type on every route of a SYCL device too, which takes minutes",
    )
    ask = verbs.add_parser("info", help="describe this machine's CPU, GPUs and tile shapes")
    ask.add_argument(
        "--arch",
        metavar="NAME",
        help=f"list the tile shapes of one of {', '.join(_core.arch_names)}",
    )
    ask.add_argument(
        "--types",
        metavar="A,B,C,D",
        type=info.parse_types,
        help=f"print its default shape for four of {', '.join(_core.tile_type_names)}",
    )
    ask.add_argument(
        "--shape",
        metavar="MxNxK",
        type=info.parse_size,
        help="say whether it supports this shape for those types (exit status 1 if not)",
    )
    return parser


def _print(report: str, end: str = "\n") -> None:
    # A reader that has seen enough, such as `head`, is no failure.
    with blame("standard output"), contextlib.suppress(BrokenPipeError):
        if sys.stdout is None:
            raise OSError("it is closed")
        print(report, end=end, flush=True)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    # argparse would ignore a failure to print the help or the version.
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            args = parser.parse_args(argv)
    finally:
        if printed.getvalue():
            _print(printed.getvalue().removesuffix("\n"))
    if args.command == "info":
        if args.types and args.arch is None:
            parser.error("--types needs --arch")
        if args.shape and not args.types:
            parser.error("--shape needs --types")
    return args


def _prefix() -> Path:
    """The folder whose include/ and lib/ are those that `cmake --install` would make."""
    folder = Path(_core.__file__).parent
    if not (folder / "include").is_dir():
        raise Refusal(f"{folder} is not an installed package; `cmake --install` makes a prefix")
    return folder


def _run_product(args: argparse.Namespace) -> None:
    request = commands.Request(
        args.a,
        args.b,
        args.transpose_a,
        args.transpose_b,
        args.device,
        _TYPES.get(args.dtype),
    )
    with contextlib.ExitStack() as output:
        with progress.shown() as stage:
            if args.command == "explain":
                report = commands.explain(request, stage)
            else:
                report = output.enter_context(commands.multiply(request, args.output, stage))
        _print(report)


def run(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    try:
        args = _parse(argv)
        if args.command == "info":
            _print(info.report(args.arch, args.types, args.shape))
        elif args.command == "prefix":
            _print(str(_prefix()))
        elif args.command == "selftest":
            selftest.run(args.device, args.full, lambda piece: _print(piece, end=""))
        else:
            _run_product(args)
    except (Refusal, ValueError) as error:  # also a bad MATLOOM_ variable, or a tile query
        print("matloom:", *str(error).splitlines(), file=sys.stderr)
        return 1
    return 0


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `| head` is no error
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name may be any bytes.
    try:
        status = run()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    if status:
        # At exit Python would try again to print a report that failed, and change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return status
