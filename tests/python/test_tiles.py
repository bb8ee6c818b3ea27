"""The three questions about matrix engines, from Python and from `matloom info`."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

import matloom
from matloom import TileShape, _core, default_tile, tile_shapes, tile_supported
from matloom._cli import info, run
from support import needs_gpu, run_python, run_script

SPR, SM_80 = "intel_cpu_spr", "nvidia_gpu_sm_80"
BF16 = "bf16", "bf16", "f32", "f32"
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())

needs_amx = pytest.mark.skipif("amx_tile" not in CPU_FLAGS, reason="this CPU has no AMX")


def cells(table):
    return [re.split(r"  +", line.strip()) for line in table.splitlines()]


def test_an_architecture_is_listed():
    assert tile_shapes(arch="intel_gpu_pvc")[1] == TileShape(
        "intel_gpu_pvc", "i8", "u8", "i32", "i32",
        m=8, n=16, k=32, min_m=1, min_n=16, min_k=32, hardware=False,
    )  # fmt: skip


@pytest.mark.parametrize("arch", _core.arch_names)
def test_the_three_queries_agree(arch):
    shapes = tile_shapes(arch)
    assert {x.arch for x in shapes} == {arch}
    for x in shapes:
        alike = [y for y in shapes if y[:5] == x[:5]]
        assert default_tile(*x[:5]) == alike[0][5:8]
        axes = (x.min_m, x.m), (x.min_n, x.n), (x.min_k, x.k)
        for m, n, k in itertools.product(*[(low - 1, low, top, top + 1) for low, top in axes]):
            listed = any(
                y.min_m <= m <= y.m and y.min_n <= n <= y.n and y.min_k <= k <= y.k for y in alike
            )
            assert tile_supported(*x[:5], m, n, k) is listed


def test_keywords_and_numpy_integers():
    types = {"d": "i32", "c": "i32", "b": "i8", "a": "u8"}
    assert default_tile(**types, arch="arm_cpu_i8mm") == (2, 2, 8)
    assert tile_supported(k=np.int64(8), n=2, m=np.uint8(2), **types, arch="arm_cpu_i8mm")
    assert not tile_supported("arm_cpu_i8mm", "i8", "u8", "i32", "i32", 2, 2, 8)


@pytest.mark.parametrize("size", [0, -16, 2**32 + 16, 2**63, 2**64 + 16, -(2**63) - 1, 10**400])
def test_impossible_sizes_are_unsupported(size):
    for sizes in (size, 16, 16), (16, size, 16), (16, 16, size):
        assert tile_supported(SPR, *BF16, *sizes) is False


@pytest.mark.parametrize("name", ["h100", "", "BF16", "f32\0", "\udc80"])
def test_an_unknown_name_gets_the_known_ones(name):
    with pytest.raises(ValueError, match=r"not an architecture.*intel_cpu_spr, .*, amd_gpu_gfx12"):
        tile_shapes(name)
    for place in range(5):
        names = [SPR, *BF16]
        names[place] = name
        known = "i8, u8, i32, f16, bf16, tf32, f32, f64" if place else "nvidia_gpu_sm_90"
        with pytest.raises(ValueError, match=f"{re.escape(repr(name))}.*{known}"):
            default_tile(*names)
        with pytest.raises(ValueError, match=known):
            tile_supported(*names, 2**70, 16, 16)


@pytest.mark.parametrize("wrong", [16.0, b"f32", np.float32, ["f32"], None])
def test_wrong_python_types(wrong):
    for place in range(8):
        arguments = [SPR, *BF16, 2**70, 16, 16]
        arguments[place] = wrong
        with pytest.raises(TypeError):
            tile_supported(*arguments)
    with pytest.raises(TypeError, match="a tile type is a name"):
        default_tile(SPR, wrong, "bf16", "f32", "f32")
    with pytest.raises(TypeError, match="an architecture is a name"):
        tile_shapes(wrong or 0)


def test_types_without_a_default_get_those_that_have_one():
    with pytest.raises(
        ValueError, match=r"f32,f32: it has i8,i8,i32,i32 u8,i8,i32,i32 u8,u8,i32,i32$"
    ):
        default_tile("arm_cpu_i8mm", *BF16)


def test_this_machine_has_the_engines_that_linux_reports():
    archs = {"amx_tile": SPR, "i8mm": "arm_cpu_i8mm", "bf16": "arm_cpu_bf16"}
    # Linux may keep amx_fp16 out of its list, so the two Xeons count as one.
    found = {x.arch.replace("gnr", "spr") for x in tile_shapes() if "_cpu_" in x.arch}
    assert found == {arch for flag, arch in archs.items() if flag in CPU_FLAGS}


@needs_amx
def test_amx_is_hardware_unless_it_is_capped():
    script = """
        print([x.hardware for x in matloom.tile_shapes() if "_cpu_" in x.arch and x.a != "f16"])
        print([x.hardware for x in matloom.tile_shapes("intel_cpu_spr")])
    """
    assert run_script(script).stdout == f"{[True] * 5}\n" * 2
    assert run_script(script, MATLOOM_ISA="avx512").stdout == f"{[False] * 5}\n" * 2
    report = run_python("-m", "matloom", "info").stdout
    assert re.search(r"intel_cpu_\w+ +bf16,bf16,f32,f32 +hardware +16x16x32 ", report)


@needs_gpu
def test_tensor_cores_are_hardware(cli):
    report = cli("info")
    newest = max(map(int, re.findall(r", sm_(\d+),", report)))
    if newest < 80:
        pytest.skip("tiles need a GPU of sm_80 or later")
    here = [x for x in tile_shapes() if x.arch.startswith("nvidia")]
    assert {x.hardware for x in here} == {x.hardware for x in tile_shapes(SM_80)} == {True}
    assert any(x.arch == "nvidia_gpu_sm_90" for x in here) == (newest >= 90)
    assert re.search(r"nvidia_gpu_sm_\d+ +tf32,tf32,f32,f32 +hardware +16x16x8 ", report)


@pytest.mark.skipif(_core.device_count("cuda") != 0, reason="this machine has a GPU")
def test_tensor_cores_are_emulated_without_a_gpu():
    assert {x.hardware for x in tile_shapes(SM_80)} == {False}
    assert not [x for x in tile_shapes() if "_gpu_" in x.arch]


def test_the_table_is_read_without_waking_an_engine():
    run_script("""
        import contextlib, ctypes, os, platform
        matloom.tile_shapes("intel_cpu_gnr")
        for arch in "intel_cpu_spr", "nvidia_gpu_sm_90":
            assert matloom.tile_supported(arch, "i8", "i8", "i32", "i32", 16, 16, 16)
            with contextlib.suppress(ValueError):
                matloom.default_tile(arch, "f32", "f32", "f32", "f32")
        assert len(os.listdir("/proc/self/task")) == 1
        assert "libcuda" not in open("/proc/self/maps").read()
        if platform.machine() == "x86_64":
            arch_prctl, get_permissions, tile_data = 158, 0x1022, 1 << 18
            granted = ctypes.c_uint64()
            ctypes.CDLL(None).syscall(arch_prctl, get_permissions, ctypes.byref(granted))
            assert not granted.value & tile_data
    """)


def test_info_without_an_engine(cli, monkeypatch):
    monkeypatch.setattr(info, "tile_shapes", list)
    assert re.search(r"\ntiles: +no matrix engine.* can be emulated.*\n$", cli("info"))


def test_info_with_engines(cli, monkeypatch):
    shapes = [x._replace(hardware=x.a != "f16") for x in tile_shapes("intel_cpu_gnr")[-2:]]
    monkeypatch.setattr(info, "tile_shapes", lambda: shapes)
    machine, table = cli("info").split("\ntiles:")
    assert machine.startswith(f"matloom {matloom.__version__}\n")
    assert cells(table)[1:] == [
        ["intel_cpu_gnr", "bf16,bf16,f32,f32", "hardware", "16x16x32", "(1-16)x(1-16)x(1-32)"],
        ["intel_cpu_gnr", "f16,f16,f32,f32", "emulated", "16x16x32", "(1-16)x(1-16)x(1-32)"],
    ]


def test_info_lists_an_architecture(cli):
    rows = cells(cli("info", "--arch", "amd_gpu_gfx90a"))
    assert [row[1:] for row in rows] == [
        ["A,B,C,D", "here", "default", "MxNxK"],
        ["f16,f16,f32,f32", "emulated", "16x16x16", "16x16x16 32x32x8"],
        ["bf16,bf16,f32,f32", "emulated", "16x16x16", "16x16x16 32x32x8"],
        ["i8,i8,i32,i32", "emulated", "16x16x16", "16x16x16 32x32x8"],
        ["f64,f64,f64,f64", "emulated", "16x16x4", "16x16x4"],
    ]


def test_info_gives_the_default_and_validates(cli):
    ask = "info", "--arch", "intel_gpu_pvc", "--types", "u8, i8, i32, i32"
    assert cli(*ask) == "8x16x32\n"
    assert cli(*ask, "--shape", "3x16x32") == "intel_gpu_pvc supports 3x16x32 for u8,i8,i32,i32\n"
    assert cli(*ask, "--shape", "16x3x32", fails=True).endswith(
        "does not support 16x3x32 for u8,i8,i32,i32: it has (1-8)x16x32\n"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--arch", "h100"], "'h100' is not an architecture: the known ones are intel_cpu_spr, "),
        (["--arch", ""], "'' is not an architecture"),
        (["--arch", SPR, "--types", "i8,int8,i32,i32"], "'int8' is not a tile type: the known "),
        (["--arch", SPR, "--types", "f64,f64,f64,f64", "--shape", "8x8x4"], "it has i8,i8,i32,"),
    ],
)
def test_info_refuses_bad_names(cli, arguments, message):
    assert message in cli("info", *arguments, fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--types", "i8,i8,i32,i32"], "--types needs --arch"),
        (["--arch", SPR, "--shape", "1x1x1"], "--shape needs --types"),
        (["--arch", SPR, "--types", "i8,i8,i32"], "four types"),
        (["--arch", SPR, "--types", "i8,i8,i32,i32", "--shape", "16x16"], "three sizes"),
    ],
)
def test_info_refuses_a_wrong_command_line(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        run(["info", *arguments])
    assert message in capsys.readouterr().err
