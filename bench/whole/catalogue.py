"""The cases, the contenders that run them, and the families that judge the times."""

from dataclasses import dataclass, field
from typing import Any

from bench.families import Comparison

ORDINARY, RUN, TWIN, BARE_TWIN, SETTING = "ordinary", "run", "twin", "bare-twin", "setting"
CONVERTED = "converted"
CONTENDERS = {
    ORDINARY: "Ordinary",
    RUN: "`matloom run`",
    TWIN: "Twin",
    BARE_TWIN: "Twin, no setting",
    SETTING: "Setting alone",
    CONVERTED: "Converted",
}
OPENBLAS_SETTING = {"OPENBLAS_THREAD_TIMEOUT": "18"}
PROGRAMS, LAYERS, PASSED_ON = "programs", "programs-layers", "passed-on"
MESSAGES = "programs-messages"
LOOP_ROUNDS = 3  # a loop's pass is short, so it has this many for each of a program's


@dataclass(frozen=True)
class Case:
    name: str
    group: str  # cases that share a table and their families
    library: str  # on the CPU; on a GPU it is always PyTorch
    module: str  # in bench/programs
    contenders: tuple[str, ...]
    devices: tuple[str, ...] = ("cpu",)
    kind: str = "Main"  # the module's class
    arguments: tuple[Any, ...] = ()
    conversion: str = ""  # in conversions.py


def _program(name: str, library: str, devices: tuple[str, ...] = ("cpu", "cuda")) -> Case:
    contenders = (ORDINARY, RUN, TWIN) + (BARE_TWIN, SETTING) * (library != "PyTorch")
    return Case(name, PROGRAMS, library, name, contenders, devices)


def _converted(module: str, conversion: str, **others: Any) -> Case:
    name, contenders = f"{module} {conversion}", (ORDINARY, CONVERTED)
    return Case(name, LAYERS, "PyTorch", module, contenders, conversion=conversion, **others)


def _loop(group: str, library: str, dtype: str, side: int, count: int, form: str = "") -> Case:
    kind, contenders = {
        "cpu-call": ("Call", (ORDINARY, TWIN)),
        "gpu-call": ("Call", (ORDINARY, TWIN)),
        "cpu-pools": ("Turns", (ORDINARY, TWIN, BARE_TWIN, SETTING)),
        PASSED_ON: ("Named", (ORDINARY, RUN)),
    }[group]
    name = f"{library} {dtype.replace('loat', '')} {side}x{side} {form}".strip()
    devices = ("cuda" if group == "gpu-call" else "cpu",)
    arguments = (dtype, side, count, form)
    return Case(name, group, library, "_calls", contenders, devices, kind, arguments)


CASES = [
    _program("gpt2_prompt", "PyTorch"),
    _program("gpt2_tokens", "PyTorch"),
    _program("minilm_f32", "PyTorch"),
    _program("minilm_bf16", "PyTorch"),
    _program("experts", "PyTorch"),
    _program("graph_convolution", "PyTorch"),
    _program("graph_attention", "PyTorch"),
    _program("conjugate_gradients", "SciPy"),
    _program("lobpcg", "SciPy", ("cpu",)),
    _program("pagerank", "SciPy"),
    _program("randomized_svd", "NumPy"),
    _program("kmeans", "NumPy"),
    _program("finite_elements", "NumPy"),
    _program("coupled_cluster", "NumPy"),
    *(
        _converted(x, "convert")
        for x in ("gpt2_prompt", "gpt2_tokens", "minilm_f32", "minilm_bf16")
    ),
    _converted("gpt2_tokens", "int8", kind="OnGrid"),
    _converted("experts", "grouped", devices=("cpu", "cuda")),
    Case(
        "graph_attention messages",
        MESSAGES,
        "PyTorch",
        "graph_attention",
        (ORDINARY, TWIN),
        ("cpu", "cuda"),
        "WithMessages",
    ),
    *(
        _loop("cpu-call", "PyTorch", "float32", 4, 2000, form)
        for form in ("plain", "inference_mode", "recording", "sparse")
    ),
    # Too few calls to fill CUDA's queue of launches, which would make the host wait.
    *(
        _loop("gpu-call", "PyTorch", dtype, side, 200, "plain")
        for dtype in ("float32", "bfloat16")
        for side in (64, 512)
    ),
    _loop("cpu-pools", "NumPy", "float64", 256, 50),
    _loop("cpu-pools", "NumPy", "float64", 1024, 3),
    _loop("cpu-pools", "PyTorch", "float32", 256, 100),
    _loop("cpu-pools", "PyTorch", "float32", 1024, 5),
    *(_loop(PASSED_ON, "NumPy", "float64", 4, 5000, form) for form in ("matmul", "dot")),
    *(_loop(PASSED_ON, "PyTorch", "float32", 4, 3000, form) for form in ("mm", "addmm")),
]


@dataclass(frozen=True)
class Family:
    """One contender against the ordinary script. A target's `match` picks the cases."""

    name: str
    title: str
    against: str
    group: str
    contender: str
    targets: dict[str, list[Comparison]] = field(default_factory=dict)  # by device


def _target(label: str = "", match: str = "", **bounds: Any) -> Comparison:
    return Comparison(label, [ORDINARY], match, **bounds)


FAMILIES = [
    Family(
        "programs",
        "The scripts under `matloom run`",
        "the script alone",
        PROGRAMS,
        RUN,
        {
            "cpu": [_target(must=1.25, floor=0.95, goal=2)],
            "cuda": [_target(must=1.05, floor=0.95, goal=1.5)],
        },
    ),
    Family(
        "programs-explicit",
        "Their twins",
        "the script",
        PROGRAMS,
        TWIN,
        {"cpu": [_target(floor=0.85)], "cuda": [_target(floor=0.85)]},
    ),
    Family(
        LAYERS,
        "Transformers with packed weights",
        "the script",
        LAYERS,
        CONVERTED,
        {
            "cpu": [
                _target("convert", "convert", must=1.15, goal=1.5),
                _target("int8, token by token", "int8", must=1.5, goal=3),
                _target("grouped experts", "grouped", must=1.5, goal=3),
            ],
            "cuda": [_target("grouped experts", "grouped", must=1.5, goal=3)],
        },
    ),
    Family(
        MESSAGES,
        "Graph attention's twin",
        "a script that passes messages",
        MESSAGES,
        TWIN,
        {"cpu": [_target(must=4, goal=8)], "cuda": [_target(must=3.9, goal=6)]},
    ),
    Family(
        "cpu-call",
        "A call with 4x4 tensors",
        "`torch.matmul`",
        "cpu-call",
        TWIN,
        {
            "cpu": [
                _target("plain or inference_mode", "plain|inference", floor=0.8, goal=1.5),
                _target("recording or sparse", "recording|sparse", floor=0.5, goal=1.5),
            ]
        },
    ),
    Family(
        "gpu-call",
        "The host's time for an eager call",
        "`torch.matmul`",
        "gpu-call",
        TWIN,
        {"cuda": [_target(must=1.0, goal=2)]},
    ),
    Family(
        "cpu-pools",
        "Our product in turn with the library's",
        "the library doing both",
        "cpu-pools",
        TWIN,
        {"cpu": [_target(x, x, must=0.9, goal=1) for x in ("NumPy", "PyTorch")]},
    ),
    Family(PASSED_ON, "A call that `matloom run` leaves alone", "the same call", PASSED_ON, RUN),
]
MOST_ADDED_SECONDS = {"NumPy": 0.3e-6, "PyTorch": 1.5e-6}  # the targets of passed-on
