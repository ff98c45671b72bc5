"""Builds the Cython kernels; the rest of the package is described in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/fastrev/_kernels")
INCLUDE = KERNELS / "include"
# One copy of Cython's support code, which would otherwise take most of each module's build.
SHARED_MODULE = "fastrev._kernels._shared"

# No -march and no -ffast-math: instructions are chosen at run time, and NaN must stay visible.
KERNEL_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-Wno-psabi"]
# A kernel's `cdef inline` helpers must take the instruction set of their caller.
KERNEL_FLAGS.append("-DCYTHON_INLINE=inline __attribute__((always_inline))")

if sys.platform == "win32":
    # The kernels use GCC's vector types, so Windows builds with MinGW-w64 and not with MSVC.
    COMPILER = "mingw32"
    PLATFORM_OPTIONS = {"define_macros": [("MS_WIN64", None)], "extra_link_args": ["-static"]}
    # The stack is aligned to 16 bytes only, which is too little for AVX's aligned moves.
    KERNEL_FLAGS.append("-Wa,-muse-unaligned-vector-move")
else:
    COMPILER = None
    PLATFORM_OPTIONS = {}


def kernel_extension(source: Path) -> Extension:
    """The module of one .pyx file, which may use the headers beside it and those in include/."""
    name = ".".join(source.relative_to("src").with_suffix("").parts)
    headers = [*source.parent.glob("*.h"), *INCLUDE.glob("*.h")]
    return Extension(
        name,
        [source.as_posix()],
        include_dirs=[source.parent.as_posix(), INCLUDE.as_posix()],
        depends=[header.as_posix() for header in headers],
        extra_compile_args=KERNEL_FLAGS,
        **PLATFORM_OPTIONS,
    )


kernels = [kernel_extension(source) for source in sorted(KERNELS.rglob("*.pyx"))]
shared = Extension(
    SHARED_MODULE, ["build/cython/_shared.c"], extra_compile_args=["-g0"], **PLATFORM_OPTIONS
)

setup(
    ext_modules=cythonize(
        [*kernels, shared],
        shared_utility_qualified_name=SHARED_MODULE,
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={
            "boundscheck": False,
            "cdivision": True,
            "initializedcheck": False,
            "language_level": 3,
            "wraparound": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count(), "compiler": COMPILER}},
)
