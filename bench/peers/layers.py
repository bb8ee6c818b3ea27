"""The contenders for packed, quantised and grouped weights. None is timed as it prepares them."""

import importlib
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bench.families import QUANTISED_GROUP
from bench.layer_workload import GroupedWorkload, QuantisedWorkload
from bench.native import Libraries
from bench.peers.python import PyTorch, Tensors, tensor_of
from bench.timing import OURS, Contender
from bench.workload import Workload


def _contender(
    library: PyTorch | Tensors, name: str, work: Workload, threads: int, call: Callable[[], Any]
) -> Contender:
    """`call` gives a new tensor, as a layer does."""
    return Contender(
        name,
        work,
        timeit.Timer(call).timeit,
        prepare=partial(library.torch.set_num_threads, threads),
        finish=lambda: tensor_of(library.torch, work.c).copy_(call()),
    )


class Matloom(Tensors):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        matloom, wrap = self.matloom, partial(tensor_of, self.torch)
        x, w = wrap(work.a), wrap(work.b)
        matloom.set_num_threads(threads)
        self.torch.set_num_threads(threads)
        if isinstance(work, GroupedWorkload):
            call, plan = partial(matloom.grouped_matmul, x, w, wrap(work.ends)), ""
        else:
            if isinstance(work, QuantisedWorkload):
                # With offsets, as `quantize` leaves them.
                parts = map(wrap, (work.q, work.scales, 0 * work.scales))
                options = {"bits": work.case.bits, "group": QUANTISED_GROUP}
                w = matloom.PackedMatrix.from_quantized(*parts, **options)
            else:
                w = matloom.PackedMatrix(w)
            precision = "int8" if work.case.rounds_a else "full"
            call = partial(matloom.matmul, x, w, precision=precision)
            plan = str(matloom.explain(x, w, precision=precision))
        yield replace(_contender(self, OURS, work, threads, call), kernel=plan)


class PyTorchLayers(PyTorch):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        torch, wrap = self.torch, partial(tensor_of, self.torch)
        x, linear = wrap(work.a), torch.nn.functional.linear
        call: Callable[[], Any]
        if isinstance(work, GroupedWorkload):
            rows = [x[start:end] for start, end in pairwise([0, *work.ends.tolist()])]
            pairs = list(zip(rows, wrap(work.b).mT, strict=True))
            # Joining the results is left out of its time.
            loop = _contender(self, "PyTorch", work, threads, lambda: [linear(*y) for y in pairs])
            loop.finish = lambda: torch.cat([linear(*y) for y in pairs], out=wrap(work.c))
            yield loop
            return
        if not isinstance(work, QuantisedWorkload):
            call = partial(linear, x, wrap(work.b).T)
        elif work.case.bits == 8:
            scales = wrap(work.scales[0]).to(x.dtype)
            call = partial(torch._weight_int8pack_mm, x, wrap(work.q).T, scales)
        else:
            q = torch._convert_weight_to_int4pack_for_cpu(wrap(work.q).T.int() + 8, 1)
            factors = wrap(np.stack((work.scales, 0 * work.scales), axis=2)).to(x.dtype)
            call = partial(torch._weight_int4pack_mm_for_cpu, x, q, QUANTISED_GROUP, factors)
        yield _contender(self, "PyTorch", work, threads, call)


class PackedOneDnn(PyTorch):
    """oneDNN's inner product as PyTorch's compiler calls it, on weights reordered for this M."""

    def __init__(self, libraries: Libraries) -> None:
        super().__init__(libraries)
        self.description = f"that of PyTorch {self.description}"

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        onednn = self.torch.ops.mkldnn
        x, w = (tensor_of(self.torch, each) for each in (work.a, work.b.T))
        if x.dtype is self.torch.float32 or onednn._is_mkldnn_bf16_supported():
            self.torch.set_num_threads(threads)
            packed = onednn._reorder_linear_weight(w, len(x))
            call = partial(onednn._linear_pointwise.default, x, packed, None, "none", [], "")
            yield _contender(self, "oneDNN", work, threads, call)


class OnnxRuntime:
    """Its MatMulNBits in f32. Accuracy level 4 rounds the activations to bytes."""

    def __init__(self, libraries: Libraries) -> None:
        self.onnx, self.runtime = map(importlib.import_module, ("onnx", "onnxruntime"))
        self.description = str(self.runtime.__version__)

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        if not isinstance(work, QuantisedWorkload) or work.a.dtype != np.float32:
            return
        options = self.runtime.SessionOptions()
        options.intra_op_num_threads = threads
        session = self.runtime.InferenceSession(self._model(work), options)
        binding = session.io_binding()
        binding.bind_cpu_input("x", work.a)
        binding.bind_output("y", "cpu", 0, np.float32, work.c.shape, work.c.ctypes.data)
        call = partial(session.run_with_iobinding, binding)
        yield Contender("ONNX Runtime", work, timeit.Timer(call).timeit)

    def _model(self, work: QuantisedWorkload) -> bytes:
        helper, (k, n), bits = self.onnx.helper, work.case.b, work.case.bits
        q = (work.q.T.view(np.uint8) + 2 ** (bits - 1)).reshape(n, k // QUANTISED_GROUP, -1)
        arrays = {"q": q[..., ::2] | q[..., 1::2] << 4 if bits == 4 else q, "scales": work.scales.T}
        level = 4 if work.case.rounds_a else 1
        facts = {
            "K": k,
            "N": n,
            "bits": bits,
            "block_size": QUANTISED_GROUP,
            "accuracy_level": level,
        }
        node = helper.make_node(
            "MatMulNBits", ["x", *arrays], ["y"], domain="com.microsoft", **facts
        )
        x, y = (
            [helper.make_tensor_value_info(name, self.onnx.TensorProto.FLOAT, array.shape)]
            for name, array in (("x", work.a), ("y", work.c))
        )
        constants = [self.onnx.numpy_helper.from_array(a, name) for name, a in arrays.items()]
        graph = helper.make_graph([node], "layer", x, y, constants)
        sets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return bytes(
            helper.make_model(graph, opset_imports=sets, ir_version=10).SerializeToString()
        )
