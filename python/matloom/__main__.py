"""The `matloom` command, and `python -m matloom`."""

import sys


def main() -> int:
    # `run` is handled first, to spare it the time of importing NumPy and SciPy.
    if sys.argv[1:2] == ["run"]:
        from matloom._accelerate.launch import launch

        launch(sys.argv[2:])
    from matloom import _cli

    return _cli.main()


if __name__ == "__main__":
    raise SystemExit(main())
