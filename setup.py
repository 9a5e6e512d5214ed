"""Compiles each kernel once per instruction set. `fastgbdt._core` picks one at import."""

import os
import platform
import sys
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("src/fastgbdt/_core")
PACKAGE = "fastgbdt._core"
SHARED_RUNTIME = f"{PACKAGE}._runtime"  # Cython's memoryview code, compiled only once
PORTABLE = {f"{PACKAGE}.cpu", f"{PACKAGE}.pool", SHARED_RUNTIME}
CHECKED = os.environ.get("FASTGBDT_CHECKED") == "1"
ONLY = os.environ.get("FASTGBDT_ONLY", "").split()  # rebuild just these kernels

INSTRUCTION_SETS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
    AVX512 = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vbmi", "vbmi2")]
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": AVX2 + AVX512}

# No contraction into FMA, so that every instruction set rounds alike.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
FLAGS += ["-fno-strict-aliasing", "-fno-wrapv", "-Wno-psabi", "-Wno-unused-function", "-pthread"]
# A hot loop inlined into a large caller runs out of registers.
FLAGS += ["-fno-inline-functions-called-once"]
# Kernels index raw pointers, which Cython's own bounds checks cannot see.
SANITIZE = ["-fsanitize=address", "-O1", "-g1"] if CHECKED else []
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def extension(name, sources, flags=()):
    return Extension(
        name,
        sources,
        include_dirs=[str(CORE), np.get_include()],
        depends=[str(header) for header in CORE.glob("*.h")],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        extra_compile_args=[*FLAGS, *SANITIZE, *flags],
        extra_link_args=["-pthread", *SANITIZE],
    )


def extensions():
    kernels = [path for path in sorted(CORE.glob("*.pyx")) if not ONLY or path.stem in ONLY]
    translated = cythonize(
        [extension(f"{PACKAGE}.{path.stem}", [path.as_posix()]) for path in kernels]
        + [extension(SHARED_RUNTIME, [])],
        build_dir="build/c-checked" if CHECKED else "build/c",
        include_path=["src"],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED_RUNTIME,
    )
    for module in translated:
        if module.name in PORTABLE:
            yield extension(module.name, module.sources)
            continue
        kernel = module.name.rpartition(".")[2]
        for name, flags in INSTRUCTION_SETS.items():
            yield extension(f"{PACKAGE}.{name}.{kernel}", module.sources, flags)


class BuildKernels(build_ext):
    """Builds in parallel, with one object folder per instruction set."""

    def build_extensions(self):
        everything, root = self.extensions, self.build_temp
        self.parallel = os.cpu_count()
        for package in sorted({module.name.rpartition(".")[0] for module in everything}):
            self.extensions = [m for m in everything if m.name.rpartition(".")[0] == package]
            self.build_temp = os.path.join(root, package)
            super().build_extensions()
        self.extensions, self.build_temp = everything, root

    def copy_extensions_to_source(self):
        for name in INSTRUCTION_SETS:
            (CORE / name).mkdir(exist_ok=True)
        super().copy_extensions_to_source()


setup(
    ext_modules=list(extensions()),
    cmdclass={"build_ext": BuildKernels},
    options={
        # Newer headers omit reference counts that 3.11 needs, so a wheel serves no older Python.
        "bdist_wheel": {"py_limited_api": f"cp3{sys.version_info.minor}"},
        "build": {"build_base": "build/checked" if CHECKED else "build"},
    },
)
