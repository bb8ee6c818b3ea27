"""The `matloom` command, and `python -m matloom`."""

import sys


def main() -> int:
    # `run` is not to wait for NumPy and SciPy, which the other commands import.
    if sys.argv[1:2] == ["run"]:
        from matloom._accelerate.launch import launch

        launch(sys.argv[2:])
    from matloom import _cli

    return _cli.main()


if __name__ == "__main__":
    raise SystemExit(main())
