"""The GPU families' check, run on the CPU: it allows for tensor cores and catches lost terms."""

import pytest
from bench.families import expand
from bench.gpu_workload import GpuWorkload

torch = pytest.importorskip("torch")

TABLES = [
    {"types": ["f16", "bf16", "f32", "f64", "c64", "c128", "i8>i32", "i32"], "sizes": ["7x5x8192"]},
    {"types": ["bf16", "f64", "c64"], "sizes": ["2", "3x1x3"], "footprints": ["64KiB"]},
    {"types": ["f32"], "sizes": ["16x12x8192"], "layouts": ["crc", "rcr"], "forms": ["tf32"]},
    {"types": ["bf16"], "sizes": ["9x9x64"], "forms": ["mirrored"]},
    {"types": ["f32"], "sizes": ["9x7x512"], "inputs": ["positive", "ill-scaled", "cancelling"]},
    {"types": ["f32"], "operands": [{"a": [3, 1, 4, 9], "b": [1, 5, 9, 2]}]},
    {
        "types": ["f32"],
        "operands": [{"a": [5, 8, 8], "b": [5, 8, 8], "steps": [1, 2, 2]}],
        "forms": ["squared"],
    },
]


def workload(types, size, **table):
    return GpuWorkload(torch, next(expand({"types": [types], "sizes": [size], **table})), "cpu")


def product(work, lost=0):
    wide = torch.complex128 if work.a.is_complex() else torch.float64
    result = work.a[..., lost:].to(wide) @ work.b[..., lost:, :].to(wide)
    return work.result(work.case.types[2]).copy_(result)


def truncated(x, bits):
    return (x.float().view(torch.int32) & -(2 ** (24 - bits))).view(torch.float32)


@pytest.mark.parametrize("case", [x for each in TABLES for x in expand(each)], ids=lambda x: x.name)
def test_only_the_whole_product_passes(case):
    work = GpuWorkload(torch, case, "cpu")
    assert (work.a.shape, work.b.shape) == (case.a, case.b)
    c = product(work)
    assert work.fault(c) is None
    work.poison(c)
    assert work.fault(c)
    assert work.fault(product(work, lost=1))


def test_a_block_lost_from_a_very_long_sum_is_found():
    work = workload("bf16", "8x8x1048576")
    assert work.fault(product(work)) is None
    assert work.fault(product(work, lost=16))


@pytest.mark.parametrize(("form", "passes"), [("tf32", True), ("split", False), ("plain", False)])
def test_tf32_passes_only_where_it_was_asked_for(form, passes):
    work = workload("f32", "64x64x4096", forms=[form])
    assert (work.fault(truncated(work.a, 11) @ truncated(work.b, 11)) is None) == passes


def test_sums_that_truncate_pass():
    work = workload("bf16>f32", "8x8x8192", inputs=["positive"])
    c = torch.zeros(8, 8)
    for a, b in zip(work.a.double().split(16, 1), work.b.double().split(16, 0), strict=True):
        exact = c + a @ b
        c = torch.where(exact.float() > exact, exact.float().nextafter(c), exact.float())
    assert work.error(c) > 5e-6
    assert work.fault(c) is None


def test_a_layer_has_its_bias_and_relu_but_cublas_has_not():
    work = workload("bf16>f32", "8x6x32", forms=["layer"])
    assert work.fault((product(work) + work.bias).relu()) is None
    assert work.fault(product(work))
    assert work.fault(product(work).bfloat16(), product_only=True) is None


def test_cancelling_inputs_leave_a_thousandth():
    plain, cancelling = (workload("f32", "8x8x64", inputs=[x]) for x in ("normal", "cancelling"))
    assert 500 < product(plain).norm() / product(cancelling).norm() < 4000
