"""Builds the Cython kernels; the rest of the package is described in pyproject.toml."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError
from setuptools.modified import newer_group

# isort: split
from distutils.unixccompiler import UnixCCompiler  # setuptools provides this, once imported

KERNELS = Path("src/fastrev/_kernels")
INCLUDE = KERNELS / "include"
# One copy of Cython's support code, which would otherwise take most of each module's build.
SHARED_MODULE = "fastrev._kernels._shared"

# No -march and no -ffast-math: instructions are chosen at run time, and NaN must stay visible.
KERNEL_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-Wno-psabi"]
# A kernel's `cdef inline` helpers must take the instruction set of their caller.
KERNEL_FLAGS.append("-DCYTHON_INLINE=inline __attribute__((always_inline))")
# Newer GCCs would not fuse the multiply-adds of a lone sum, and so would round a row of a product
# differently according to the rows beside it.
GCC_FLAGS = ["--param=avoid-fma-max-bits=0"]
# For GCC's baseline kernels: C++ that needs no library, with the rest of the module dropped. The
# same source is also compiled as C, which gives the warnings.
HALVES_FLAGS = ["-DIN_HALVES", "-x", "c++", "-fpermissive", "-fno-exceptions"]
HALVES_FLAGS += ["-fwhole-program", "-w"]
# On Arm, GCC would move a tile's loads ahead, and then have too few registers for its sums.
HALVES_FLAGS.append("-fno-schedule-insns")

# Zig's names for the processors that Windows runs on.
ZIG_TARGETS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu"}


def zig_compiler() -> UnixCCompiler:
    """The Clang in the `ziglang` package, which brings its own headers and linker for Windows."""
    platform = sysconfig.get_platform()
    if platform not in ZIG_TARGETS:
        raise PlatformError(f"fastrev needs a 64-bit Python, and this one is for {platform}.")
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", ZIG_TARGETS[platform]]
    # A wheel must run on any processor. Without -O, Zig would add its checks for debugging.
    zig += ["-mcpu=baseline", "-O2"]
    # Python passes the first two to compilers elsewhere, and defines the last only for MSVC.
    python_flags = ["-DNDEBUG", "-fwrapv", "-DMS_WIN64="]
    compiler = UnixCCompiler()
    compiler.set_executables(compiler_so=[*zig, *python_flags], linker_so=[*zig, "-shared", "-s"])
    return compiler


class BuildWithZig(build_ext):
    """Builds on Windows, where Python's usual compiler, MSVC, lacks the kernels' vector types."""

    def build_extensions(self) -> None:
        """Build every module with Zig, against the Python that setuptools has found."""
        msvc = self.compiler
        self.compiler = zig_compiler()
        self.compiler.include_dirs = msvc.include_dirs
        self.compiler.library_dirs = msvc.library_dirs
        self.compiler.macros = msvc.macros
        for extension in self.extensions:
            # The linker also writes an import library, which must stay out of the wheel.
            library = Path(self.build_temp, f"{extension.name}.lib")
            extension.extra_link_args = ["-Xlinker", "--out-implib", "-Xlinker", str(library)]
        # Zig compiles its C runtime at the first link, which parallel links would race to do.
        self.build_extension(self.extensions[0])
        super().build_extensions()


class BuildWithHalves(build_ext):
    """Under GCC, gives a module a second object for its baseline kernels. halves.h says why."""

    def build_extensions(self) -> None:
        """Ask the compiler which one it is, since `gcc` and `cc` can be names for Clang."""
        version = subprocess.check_output([*self.compiler.compiler_so, "--version"])
        self.is_gcc = b"clang" not in version
        super().build_extensions()

    def build_extension(self, extension: Extension) -> None:
        """Build one module, if it is out of date."""
        has_kernels = b"use_avx2()" in Path(extension.sources[0]).read_bytes()
        module = self.get_ext_fullpath(extension.name)
        is_due = self.force or newer_group([*extension.sources, *extension.depends], module)
        if self.is_gcc and has_kernels and is_due:
            extension.extra_compile_args = [*extension.extra_compile_args, *GCC_FLAGS]
            extension.extra_objects = self.compiler.compile(
                extension.sources,
                output_dir=os.path.join(self.build_temp, "halves"),
                include_dirs=extension.include_dirs,
                extra_preargs=HALVES_FLAGS,
                extra_postargs=extension.extra_compile_args,
            )
        super().build_extension(extension)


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
    )


kernels = [kernel_extension(source) for source in sorted(KERNELS.rglob("*.pyx"))]
shared = Extension(SHARED_MODULE, ["build/cython/_shared.c"], extra_compile_args=["-g0"])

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
    cmdclass={"build_ext": BuildWithZig if sys.platform == "win32" else BuildWithHalves},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
