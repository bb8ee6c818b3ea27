"""`matloom selftest`: checks and times the kernels on this machine's devices."""

from collections.abc import Callable

from matloom import _core
from matloom._cli.errors import Refusal, interruptible


def _present() -> list[str]:
    kinds = ["cuda", "sycl", "hip"]
    return ["cpu", *(f"{kind}:{i}" for kind in kinds for i in range(_core.device_count(kind)))]


def run(device: str | None, full: bool, write: Callable[[str], None]) -> None:
    """Tests `device`, or every device, and raises `Refusal` unless all of them pass."""
    failed = []
    with interruptible():
        for i, name in enumerate([device] if device else _present()):
            write("\n" if i else "")
            try:
                if not _core.selftest(name, full, write):
                    failed.append(name)
            except (RuntimeError, ValueError, MemoryError) as error:
                if device:
                    raise Refusal(f"cannot test {name}: {error}") from error
                write(f"{name} FAILED: {error}\n")
                failed.append(name)
    if failed:
        raise Refusal(f"the self-test failed on {', '.join(failed)}")
