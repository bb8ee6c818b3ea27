"""Inspects the SPIR-V in the SYCL plug-in, for what running it on a CPU cannot show.

    inspect_kernels.py PLUGIN [OCLOC]

With Intel's offline compiler, it also compiles the kernels that GPUs run on XMX.
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

MAGIC = struct.pack("<I", 0x07230203)
ENTRY_POINT, CAPABILITY, FUNCTION, FUNCTION_END = 15, 17, 54, 56
FLOAT64, COOPERATIVE_MATRIX = 10, 6022
CHIPS = {"sycl16": ["pvc", "bmg"], "sycl8": ["dg2"]}


def read_module(data, start):
    """The kernel's mangled name, its capabilities and its bytes."""
    name, capabilities, at = None, set(), start + 20
    while True:
        code, words = struct.unpack_from("<HH", data, at)
        operands = data[at + 4 : at + 4 * words]
        at += 4 * words
        if code == CAPABILITY:
            capabilities.add(struct.unpack("<I", operands)[0])
        elif code == ENTRY_POINT:
            name = operands[8:].split(b"\0")[0].decode()
        elif code == FUNCTION_END and struct.unpack_from("<HH", data, at) != (FUNCTION, 5):
            return name, capabilities, data[start:at]


def read_kernels(plugin):
    data = Path(plugin).read_bytes()
    start = data.find(MAGIC)
    while start >= 0:
        if struct.unpack_from("<HH", data, start + 20) == (CAPABILITY, 2):
            name, capabilities, module = read_module(data, start)
            if name is not None:
                yield name, capabilities, module
        start = data.find(MAGIC, start + 4)


def count_dpas(ocloc, module, chip):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.spv").write_bytes(module)
        for command in (
            "compile -spirv_input -file k.spv -output k -output_no_suffix",
            "disasm -file k.bin -dump code",
        ):
            arguments = [ocloc, *command.split(), "-device", chip]
            subprocess.run(arguments, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return sum(x.read_text().count("dpas") for x in Path(folder, "code").glob(".text*.asm"))


def main(plugin, ocloc=None):
    kernels = list(read_kernels(plugin))
    names = subprocess.run(
        ["c++filt"],
        input="\n".join(x[0] for x in kernels),
        capture_output=True,
        text=True,
        check=True,
    ).stdout.splitlines()
    faults = []
    for copy, chips in CHIPS.items():
        own = [
            (name, *x[1:]) for name, x in zip(names, kernels, strict=True) if f"::{copy}::" in name
        ]
        on_engine = [x for x in own if COOPERATIVE_MATRIX in x[1]]
        print(f"{copy}: {len(own)} kernels, {len(on_engine)} of them through joint_matrix")
        for format in (
            "HalfFormat<matloom::f16>",
            "HalfFormat<matloom::bf16>",
            "ByteFormat",
            "Tf32Format",
        ):
            wanted = bool(own) and (copy, format) != ("sycl8", "Tf32Format")
            if wanted != any(format in x[0] for x in on_engine):
                faults.append(f"{copy} has the wrong kernels for {format}")
        for name, capabilities, module in own:
            if copy == "sycl8" and FLOAT64 in capabilities and "double" not in name:
                faults.append(f"needs f64: {name}")
            for chip in chips if ocloc and COOPERATIVE_MATRIX in capabilities else ():
                if count_dpas(ocloc, module, chip) == 0:
                    faults.append(f"no dpas for {chip}: {name}")
    print(*faults, sep="\n")
    return 1 if faults or not kernels else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
