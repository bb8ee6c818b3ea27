"""Inspects the machine code of the HIP plug-in: `machine_code.py LLVM_OBJDUMP IMAGE...`.

For each chip's image it checks that:
- each kernel of the mma route, and each of the small route's kernels for the engine, has the matrix
  instruction for its format inside a loop. No kernel has any other. Those for a format that the
  chip lacks have none, and the largest tiles, whose sums can exceed shared memory, may be empty;
- a kernel with matrix instructions never accesses scratch memory, to which registers spill.
  Any other does not in a main loop: one that multiplies, and holds no other loop that does. Moves
  between the kinds of register do not count;
- no kernel calls a function, which would put its registers on a stack;
- it has the very kernels whose names the host asks for, at the width that the host plans for.
"""

import re
import subprocess
import sys
from pathlib import Path

WMMA = {"f16": "v_wmma_f32_16x16x16_f16", "bf16": "v_wmma_f32_16x16x16_bf16"}
WMMA["bytes"] = "v_wmma_i32_16x16x16_iu8"
INSTRUCTIONS = {
    "gfx90a": {
        "f16": "v_mfma_f32_16x16x4f32",  # its own would drop subnormal values
        "bf16": "v_mfma_f32_16x16x16bf16_1k",
        "bytes": "v_mfma_i32_16x16x16i8",
        "f64": "v_mfma_f64_16x16x4f64",
    },
    "gfx942": {
        "f16": "v_mfma_f32_16x16x16_f16",
        "bf16": "v_mfma_f32_16x16x16_bf16",
        "bytes": "v_mfma_i32_16x16x32_i8",
        "tf32": "v_mfma_f32_16x16x8_xf32",
        "f64": "v_mfma_f64_16x16x4_f64",
    },
    "gfx11": WMMA,
    "gfx12": WMMA,
}
# What each format's kernels have in their mangled names.
KERNELS = {
    "f16": r"HalfFormatINS_3f16|on_engineINS_3f16",
    "bf16": r"HalfFormatINS_4bf16|on_engineINS_4bf16",
    "bytes": r"ByteFormat",
    "tf32": r"Tf32Format",
    "f64": r"WideFormat|ComplexFormat|on_engineI[fd]",
}
LARGEST_TILE = "mma_tilesEELm0E"
MATRIX = ("v_mfma", "v_wmma")
MULTIPLY = re.compile(r"v_(pk_|dual_)?(fma|mad_u|mul_lo|dot)")
# Kernels reach other memory by other instructions than these.
SCRATCH = ("scratch_", "buffer_load", "buffer_store")
LINE = re.compile(r"\t(\w+).*// 0*([0-9A-F]+):[^<\n]*(?:<.*\+0x(\w+)>)?")


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def functions(objdump, image):
    """Each function's name, instructions, and loops as ranges of those."""
    parts = re.split(r"^[0-9a-f]+ <(\w+)>:$", output(objdump, "-d", image), flags=re.MULTILINE)
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        lines = LINE.findall(text)
        place = {int(line[1], 16) - int(lines[0][1], 16): i for i, line in enumerate(lines)}
        jumps = [(place[int(to, 16)], i) for i, (_, _, to) in enumerate(lines) if to]
        yield name, [line[0] for line in lines], [range(to, i + 1) for to, i in jumps if to <= i]


def faults_of_kernel(name, code, loops, instructions):
    wanted = {instructions.get(x) for x, mark in KERNELS.items() if re.search(mark, name)} - {None}
    if LARGEST_TILE in name and not loops:
        wanted = set()
    found = {x for x in code if x.startswith(MATRIX)}
    looped = {code[i] for loop in loops for i in loop} & found
    if not wanted == found == looped:
        yield f"should have {wanted or 'no matrix instruction'} in a loop, not {found}, {looped}"
    if "s_swappc_b64" in code:
        yield "calls a function"
    working = [loop for loop in loops if any(MULTIPLY.match(code[i]) for i in loop)]
    main = [x for x in working if not any(y != x and y[0] in x and y[-1] in x for y in working)]
    for part in [range(len(code))] if found else main:
        if spills := sum(code[i].startswith(SCRATCH) for i in part):
            yield f"accesses scratch memory in {spills} of {len(part)} instructions"


def faults_of_image(objdump, image):
    chip = image.stem
    instructions = next((x for key, x in INSTRUCTIONS.items() if chip.startswith(key)), {})
    names = set()
    for name, code, loops in functions(objdump, image):
        names.add(name)
        yield from (f"{name} {x}" for x in faults_of_kernel(name, code, loops, instructions))
    for name, mark in KERNELS.items():
        if not any(re.search(mark, x) for x in names):
            yield f"has no kernel for {name}"

    readelf = objdump.with_name(objdump.name.replace("objdump", "readelf"))
    (lanes,) = set(re.findall(r"wavefront_size: +(\d+)", output(readelf, "--notes", image)))
    host = image.with_name(f"hip{lanes}.o")
    asked = set(re.findall(r"_ZN7matloom\w+", output(readelf, "-p", ".rodata.str1.1", host)))
    yield from (f"{x} is only in the image or only in {host.name}" for x in names ^ asked)
    print(f"{chip}: {len(names)} kernels for {lanes} lanes")


if __name__ == "__main__":
    images = [Path(x) for x in sys.argv[2:]]
    faults = [
        f"{x.stem}: {fault}" for x in images for fault in faults_of_image(Path(sys.argv[1]), x)
    ]
    sys.exit("\n".join(faults) if faults else 0 if images else "no image was given")
