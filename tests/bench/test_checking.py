"""The harness accepts right results, catches wrong ones, and never times a wrong contender."""

import math

import numpy as np
import pytest
from bench import timing
from bench.contraction_workload import ContractionWorkload
from bench.families import expand
from bench.layer_workload import GroupedWorkload, QuantisedWorkload
from bench.timing import OURS, Contender
from bench.workload import Workload

TABLES = [
    {"types": ["f16", "bf16", "bf16>f32", "f32", "f64", "c64", "c128"], "sizes": ["7x5x33"]},
    {"types": ["i8>i32", "u8*i8>i32", "i32", "i64"], "sizes": ["7x5x33"]},
    {"types": ["f32"], "sizes": ["7x5x3"], "layouts": ["crc", "rcr"]},
    {"types": ["f64"], "sizes": ["2x3x4"], "footprints": ["256KiB"]},
    {"types": ["f32"], "sizes": ["6x6x5000"], "forms": ["triangle", "mirrored"]},
    {
        "types": ["f32"],
        "operands": [{"a": [9, 8], "b": [8], "steps": [-1, 2]}, {"a": [3, 2], "b": [50, 2, 1]}],
    },
]
CASES = [case for table in TABLES for case in expand(table)]


def multiply(work, terms=None):
    wide = {"i": np.int64, "c": np.complex128}.get(work.c.dtype.kind, np.float64)
    a, b = work.a.astype(wide), work.b.astype(wide)
    a[..., terms or a.shape[-1] :] = 0
    work.c[...] = a @ b


def workload(size="7x5x3", **table):
    return Workload(next(expand({"types": ["f32"], "sizes": [size], **table})))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_only_the_whole_product_passes(case):
    work = Workload(case)
    work.poison()
    assert work.fault()
    multiply(work)
    assert work.fault(whole=True) is None
    work.poison_sample()
    assert work.fault()
    multiply(work, terms=-1)
    assert work.fault()


@pytest.mark.parametrize("form", ["int8", "int4"])
def test_quantised_weights_are_their_integers_times_their_scales(form):
    case = next(expand({"types": ["bf16"], "sizes": ["2x5x256"], "forms": [form]}))
    work = QuantisedWorkload(case)
    assert (work.q.min(), int(work.q.max()) + 1) == (-(2 ** (case.bits - 1)), 2 ** (case.bits - 1))
    assert (work.b == work.q * work.scales.repeat(128, axis=0)).all()


def test_a_row_in_the_wrong_group_is_wrong():
    operands = [{"a": [40, 6], "b": [3, 6, 5]}]
    work = GroupedWorkload(
        next(expand({"types": ["f32"], "operands": operands, "forms": ["grouped"]}))
    )
    for rows, results, w in zip(
        *(np.split(x, work.ends[:2]) for x in (work.a, work.c)), work.b, strict=True
    ):
        results[:] = rows @ w
    assert work.fault() is None
    work.c[work.ends[0]] = work.a[work.ends[0]] @ work.b[0]
    assert work.fault()


def test_a_contraction_with_two_axes_exchanged_is_wrong():
    table = {"types": ["f64"], "contractions": ["ijk-ilk-jl"], "largest_mib": 0.01}
    (case,) = expand(table)
    assert (case.subscripts, case.c, case.operations) == ("kli,lj->kji", (12, 24, 24), 2 * 288**2)
    work = ContractionWorkload(case)
    work.c[...] = np.einsum(case.subscripts, work.a, work.b)
    assert work.fault(whole=True) is None
    work.c[...] = work.c.swapaxes(1, 2).copy()
    assert work.fault()


def test_lost_precision_is_wrong():
    work = workload("16x8x1024")
    work.c[...] = work.a.astype(np.float16).astype(np.float64) @ work.b
    assert work.fault()


def test_an_unwritten_element_is_found_outside_the_sample():
    work = workload("500x400x3")
    work.c[...] = 0
    work.poison_sample()
    unsampled = tuple(np.argwhere(work.c == 0)[0])
    multiply(work)
    work.c[unsampled] = np.nan
    assert work.fault() is None
    assert work.fault(whole=True) == "1 elements are NaN or were not written"


def test_a_triangle_leaves_the_other_unchecked():
    work = workload("6x6x3", forms=["triangle"])
    multiply(work)
    work.c[0, 5] = np.nan
    assert work.fault(whole=True) is None
    work.c[5, 0] = np.nan
    assert work.fault()


def test_arrays_are_aligned_and_laid_out_as_asked():
    work = workload(layouts=["crc"])
    assert [x.ctypes.data % 64 for x in (work.a, work.b, work.c)] == [0, 0, 0]
    assert [x.strides for x in (work.a, work.b, work.c)] == [(4, 28), (20, 4), (4, 28)]


def test_a_race_excludes_the_wrong_and_stops_repeating_the_outclassed():
    work = workload()

    def contender(name, seconds, right_runs=99):
        verdicts = iter([True] * right_runs + [False] * 99)

        def run(count):
            if next(verdicts):
                multiply(work)
            return seconds * count

        return Contender(name, work, run)

    everyone = [
        contender(OURS, 0.04),
        contender("close", 0.033),
        contender("best", 0.03),
        contender("slow", 0.09),
        contender("alone", 0.09),
        contender("idle", 0.026, right_runs=0),
        contender("tiring", 0.03, right_runs=3),
    ]
    groups = [["close", "best", "slow", "idle", "tiring"], ["alone"]]
    timing.race(everyone, groups, rounds=5, announce=lambda name: None)
    assert [each.peer for each in everyone if each.fault] == ["idle", "tiring"]
    assert [len(each.samples) for each in everyone[:5]] == [5, 5, 5, 1, 5]
    assert everyone[0].seconds == pytest.approx(0.04)


def test_one_short_sample_does_not_rule_a_peer_out():
    best, slow = (
        Contender(name, None, None, samples=[seconds])
        for name, seconds in (("a", 1e-6), ("b", 1e-3))
    )
    assert timing.worth_repeating(slow, [best, slow], [["a", "b"]])
    slow.samples.append(1e-3)
    assert not timing.worth_repeating(slow, [best, slow], [["a", "b"]])


@pytest.mark.parametrize(("warm_up", "repeated"), [(1e-3, False), (2e-6, True)])
def test_at_a_brisk_pace_a_slow_warm_up_confirms_a_slow_sample(warm_up, repeated):
    best = Contender("a", None, None, samples=[1e-6])
    slow = Contender("b", None, None, samples=[1e-3], warm_up_seconds=warm_up)
    assert timing.worth_repeating(slow, [best, slow], [["a", "b"]], timing.BRISK) == repeated


@pytest.mark.parametrize(("enough", "samples"), [(0, 3), (math.inf, 5)])
def test_a_long_race_ends_early_but_not_before_three_rounds(enough, samples):
    work = workload()
    ours = Contender(OURS, work, lambda count: 0.04 * count, finish=lambda: multiply(work))
    timing.race([ours], [], 5, lambda name: None, timing.Pace(enough=enough))
    assert len(ours.samples) == samples
