"""Builds the Cython kernels; the rest of the package is described in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/fastrev/_kernels")
INCLUDE = KERNELS / "include"

# No -march and no -ffast-math: instructions are chosen at run time, and NaN must stay visible.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-Wno-psabi"]

# The kernels use GCC's vector types, so Windows builds with MinGW-w64 and not with MSVC.
WINDOWS = sys.platform == "win32"
FLAGS += ["-Wa,-muse-unaligned-vector-move"] * WINDOWS  # its stack is aligned to 16 bytes only
PLATFORM = (
    {"define_macros": [("MS_WIN64", None)], "extra_link_args": ["-static"]} if WINDOWS else {}
)

extensions = [
    Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[source.parent.as_posix(), INCLUDE.as_posix()],
        depends=[path.as_posix() for path in [*source.parent.glob("*.h"), *INCLUDE.glob("*.h")]],
        extra_compile_args=FLAGS,
        **PLATFORM,
    )
    for source in sorted(KERNELS.rglob("*.pyx"))
]
# One copy of Cython's support code, which would otherwise take most of each module's build.
SHARED = "fastrev._kernels._shared"
shared = Extension(SHARED, ["build/cython/_shared.c"], extra_compile_args=["-g0"], **PLATFORM)

setup(
    ext_modules=cythonize(
        [*extensions, shared],
        shared_utility_qualified_name=SHARED,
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
    options={"build_ext": {"parallel": os.cpu_count(), "compiler": "mingw32" if WINDOWS else None}},
)
