"""128-bit kernels beside AVX2, built by {compiler}

Arm runs the baseline kernels, whose registers hold 128 bits. Here each kernel's time in that form,
on x86 with SSE2, is divided by its time with AVX2. Both are the least processor time of several
turns on one thread. A kernel that runs at the arithmetic peak cannot get below 2, since it has half
the lanes. SSE2 also lacks Arm's fused multiply-add and its widening of bytes, and has half as many
registers, which is what takes the matrix products above 2.
"""

import re
import time
from pathlib import Path

import pytest
from kernel_calls import CALLS
from test_kernels import KERNELS

from fastrev._kernels.common import cpu
from fastrev._utils.threads import ThreadPool

TURNS = 7


def compiler():
    """A compiler signs its objects. Clang comes first, since it links some of GCC's too."""
    module = Path(cpu.__file__).read_bytes()
    for name, signature in ("Clang", rb"clang version (\d+)"), ("GCC", rb"GCC: \(.*?\) (\d+)"):
        if found := re.search(signature, module):
            return f"{name} {found[1].decode()}"
    return "an unknown compiler"


# Each compiler has its own section of the page.
__doc__ = __doc__.format(compiler=compiler())


@pytest.fixture
def team():
    before = cpu.selected()
    with ThreadPool(1) as thread:
        yield thread
    cpu.select(before)


def least_seconds(run):
    """With the baseline kernels and with AVX2. They take turns, to meet the same noise."""
    seconds = {"baseline": [], "avx2": []}
    for _ in range(TURNS):
        for name, times in seconds.items():
            cpu.select(name)
            start = time.thread_time()
            run()
            times.append(time.thread_time() - start)
    return map(min, seconds.values())


@pytest.mark.parametrize("kernel", [*KERNELS, *CALLS])
def test_baseline_over_avx2(report, team, kernel):
    if "avx2" not in cpu.available():
        pytest.skip("this processor has no AVX2")
    run = kernel(team)[0] if kernel in KERNELS else kernel(team)
    narrow, wide = least_seconds(run)
    report(
        f"`{kernel.__name__}`",
        f"{narrow / wide:.2f} ({1000 * narrow:.1f} ms over {1000 * wide:.1f} ms)",
    )
