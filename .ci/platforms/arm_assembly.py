"""Fails if a loop of a kernel's Arm code handles its vectors one lane at a time.

    python arm_assembly.py WHEEL_OR_FOLDER

It reads every aarch64 module there with `llvm-objdump`, whichever compiler made it, for Linux or
for macOS. The modules must not be stripped. Kernels also do scalar work on purpose, such as heaps
and biases, so it looks for the marks that a compiler leaves when it takes a vector apart.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

LANES = 8
KERNEL = re.compile(r"^\w+ <_?(\w+)_baseline[\w.]*>:\n((?:.+\n)+)", re.M)
LINE = re.compile(r"^ *(\w+):\s+(.*)$", re.M)
JUMP = re.compile(r"(?:b|b\.\w+|[ct]bn?z)\s.*?0x(\w+) <")
# Apple writes `fadd.4s v0, v1, v2` for `fadd v0.4s, v1.4s, v2.4s`.
VECTOR_ARITHMETIC = re.compile(r"(?!mov|dup|ld|st)\w+(?:\s+v\d+)?\.(?:4s|8h|2d)\b")
COMPARISON = re.compile(r"fc(?:mpe?|mgt|mge|meq)\s+s\d")
WRITE_OF_A_LANE = re.compile(r"(?:mov|ins)(?:\.[hs])?\s+v\d+(?:\.[hs])?\[")
READ_OF_A_LANE = re.compile(r"[su]?mov(?:\.[hs])?\s+[swx]\d+, v\d+(?:\.[hs])?\[")
RUNNING_SUM = re.compile(r"fadd\s+(s\d+), (?:\1,|s\d+, \1$)")
SPILL = re.compile(r"st\w+\s+q\d+, (?:q\d+, )?\[sp(?:, #\w+)?\]")
CALL = re.compile(r"blr?\s")
VECTOR_REGISTER = re.compile(r"\b[vqds](\d+)\b")


class Instruction(NamedTuple):
    address: int
    text: str


def kernels_in(module):
    """Each kernel's name and instructions."""
    command = ["llvm-objdump", "--disassemble", "--no-show-raw-insn", module]
    listing = subprocess.check_output(command, text=True)
    if not re.search(r"file format .*(aarch64|arm64)", listing):
        sys.exit(f"{module.name} is not for Arm.")
    for name, code in KERNEL.findall(listing):
        yield name, [Instruction(int(address, 16), text) for address, text in LINE.findall(code)]


def jumps_in(code):
    """Each jump's address and its target."""
    return [(at, int(jump[1], 16)) for at, text in code if (jump := JUMP.match(text))]


def loops_in(code):
    """The first and the last address of each span that ends by jumping back to its start."""
    return [(to, at) for at, to in jumps_in(code) if code[0].address <= to <= at]


def stretches_of_loops(code):
    """The runs of instructions that lie in a loop, and have no jump into or out of their middle."""
    loops = loops_in(code)
    starts = {address for at, to in jumps_in(code) for address in (to, at + 4)}
    stretches = [[]]
    for instruction in code:
        if instruction.address in starts:
            stretches.append([])
        if any(first <= instruction.address <= last for first, last in loops):
            stretches[-1].append(instruction)
    return [stretch for stretch in stretches if stretch]


def count(pattern, stretch):
    return sum(bool(pattern.match(text)) for _, text in stretch)


def spills_needlessly(stretch):
    """Whether it stores a vector on the stack, with no call and half of the 32 registers idle."""
    in_use = {number for _, text in stretch for number in VECTOR_REGISTER.findall(text)}
    return count(SPILL, stretch) > 0 and len(in_use) <= 16 and not count(CALL, stretch)


def faults_of(code):
    """What is wrong with one kernel: for each kind of fault, where it first shows."""
    stretches = stretches_of_loops(code)
    loops = loops_in(code)
    faults = {}
    if not any(count(VECTOR_ARITHMETIC, stretch) for stretch in stretches):
        faults["has no vector arithmetic in any loop"] = code[0].address
    for stretch in stretches:
        # An outer loop may read a result's lanes, or keep a vector on the stack for later.
        is_innermost = (stretch[0].address, stretch[-1].address) in loops
        # Clang multiplies in vectors for a scalar loop too, and reads the lanes to add in order.
        n_read = count(READ_OF_A_LANE, stretch) - count(RUNNING_SUM, stretch)
        signs = {
            "compares floats one by one": count(COMPARISON, stretch) >= LANES,
            "fills vectors lane by lane": count(WRITE_OF_A_LANE, stretch) >= LANES,
            "reads vectors lane by lane": is_innermost and n_read >= LANES,
            "keeps a vector in memory": is_innermost and spills_needlessly(stretch),
        }
        for fault in filter(signs.get, signs):
            faults.setdefault(fault, stretch[0].address)
    return faults


def check(folder):
    """Print each fault, and fail if there is one."""
    is_sound = []
    for module in sorted(folder.rglob("*.so")):
        for name, code in kernels_in(module):
            faults = faults_of(code)
            for fault, address in faults.items():
                print(f"{module.name.partition('.')[0]}: {name} {fault}, at {address:#x}")
            is_sound.append(not faults)
    if not is_sound:
        sys.exit("There is no kernel here, or its module was stripped.")
    print(f"{sum(is_sound)} of {len(is_sound)} kernels keep their vectors whole.")
    sys.exit(not all(is_sound))


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    path = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as unpacked:
        if path.is_file():
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(unpacked)
            path = Path(unpacked)
        check(path)


if __name__ == "__main__":
    main()
