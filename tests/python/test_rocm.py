"""Libraries built for ROCm keep CUDA's names. Stand-ins show that matloom is not misled by them."""

import types

import numpy as np
import pytest

import matloom
from matloom import _core
from support import run_script

NO_GPU = r"(?i)^(?!.*cuda).*hip"  # from a build without HIP, or from a machine without an AMD GPU

pytestmark = pytest.mark.skipif(
    _core.device_count("hip") > 0, reason="the stand-ins' memory is not on this machine's AMD GPU"
)


def test_pytorch():
    """PyTorch for CUDA has the same names, so it stands in with only its version changed."""
    torch = pytest.importorskip("torch")
    if torch.version.cuda is None:
        pytest.skip("this PyTorch has no functions for GPUs")
    run_script(f"""
        import pytest, scipy.sparse, torch
        torch.version.cuda, torch.version.hip = None, "7.0"
        import matloom.torch

        host = torch.ones(2, 2)
        storage = torch._C._construct_storage_from_data_pointer(
            host.data_ptr(), torch.device("cuda:1"), host.nbytes
        )
        layout = dict(size=(2, 2), stride=(2, 1), storage_offset=0, dtype=host.dtype)
        x = torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(layout, storage)
        assert x.is_cuda
        for multiply in matloom.matmul, matloom.explain, matloom.torch.matmul:
            with pytest.raises(ValueError, match="A on hip:1, B on cpu"):
                multiply(x, host)
        s = matloom.SparseMatrix(scipy.sparse.eye_array(2, dtype="f4", format="csr"))
        with pytest.raises(ValueError, match="A on cpu, B on hip:1"):
            s @ x
        assert torch.equal(matloom.matmul(host, host), 2 * host)

        for place in matloom.Queue, lambda device: matloom.SparseMatrix(s, device=device):
            with pytest.raises((RuntimeError, ValueError), match={NO_GPU!r}):
                place(x.device)
        assert matloom.Queue(host.device).device == "cpu"

        def kernels(key):
            lines = torch._C._dispatch_dump("aten::mm").splitlines()
            return [line for line in lines if line.startswith((key + ":", key + " "))]

        before = {{key: kernels(key) for key in ("CPU", "CUDA", "SparseCUDA", "SparseCsrCUDA")}}
        with matloom.accelerate():
            assert [key for key, old in before.items() if kernels(key) != old] == ["CPU"]
    """)


def test_cupy():
    run_script(f"""
        import sys, types, pytest
        Space = types.SimpleNamespace

        class ndarray:
            def __init__(self, shape, dtype):
                self.host = np.zeros(shape, dtype)
                self.shape, self.dtype, self.strides = shape, self.host.dtype, self.host.strides
                self.data = Space(ptr=self.host.ctypes.data, device_id=0)

        Stream = type("Stream", (), dict(ptr=0, __module__="cupy.cuda.stream"))
        Device = type("Device", (), dict(id=0, __module__="cupy.cuda.device"))
        cuda = sys.modules["cupy.cuda"] = Space(
            runtime=Space(is_hip=True), get_current_stream=lambda _: Stream(), get_device_id=int
        )
        cuda.Device = Device
        sys.modules["cupy"] = Space(ndarray=ndarray, cuda=cuda)

        x = ndarray((2, 2), "f4")
        with pytest.raises(ValueError, match="A on hip:0, B on cpu"):
            matloom.matmul(x, x.host)
        with pytest.raises((RuntimeError, ValueError), match={NO_GPU!r}):
            matloom.matmul(x, x)
        with pytest.raises((RuntimeError, ValueError), match={NO_GPU!r}):
            matloom.Queue(Device())
        with pytest.raises(ValueError, match="stream is one of hip, but the queue is on cuda:0"):
            matloom.Queue("cuda", Stream())
    """)


def test_jax(monkeypatch):
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.ones((2, 2), "f4"), jax.devices("cpu")[0])
    monkeypatch.setattr(type(x), "__dlpack_device__", lambda _: (10, 3))
    with pytest.raises(ValueError, match="A on hip:3, B on cpu"):
        matloom.matmul(x, np.ones(2, "f4"))

    def local_devices(backend):
        assert backend == "rocm"
        return [types.SimpleNamespace(local_hardware_id=index) for index in range(4)]

    chosen, default_device = [], jax.default_device
    monkeypatch.setattr(jax, "local_devices", local_devices)
    monkeypatch.setattr(jax, "default_device", lambda x: chosen.append(x) or default_device(None))
    with pytest.raises((RuntimeError, ValueError), match=NO_GPU):
        matloom.matmul(x, x)
    assert [gpu.local_hardware_id for gpu in chosen] == [3]
