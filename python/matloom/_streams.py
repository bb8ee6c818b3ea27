"""Makes a stream, given by its address, the current one of an array library."""

import contextlib
import sys
import types
from collections.abc import Iterator


@contextlib.contextmanager
def cupy_stream(device: int, address: int) -> Iterator[None]:
    cuda = sys.modules["cupy"].cuda
    with cuda.Device(device):
        if hasattr(cuda.Stream, "from_external"):  # from CuPy 14 on
            lender = types.SimpleNamespace(__cuda_stream__=lambda: (0, address))
            stream = cuda.Stream.from_external(lender)
        else:
            stream = cuda.ExternalStream(address, device)
        with stream:
            yield


@contextlib.contextmanager
def torch_stream(device: int, address: int) -> Iterator[None]:
    cuda = sys.modules["torch"].cuda
    stream = cuda.ExternalStream(address, device) if address else cuda.default_stream(device)
    with cuda.stream(stream):
        yield
