"""Builds the CPU kernels where there is a C++ compiler. The metadata is in setup.cfg."""

from runpy import run_path

from setuptools import Extension, setup

flags = run_path("jgcn/ops/kernels/build.py")["compiler_flags"]()
kernels = Extension(
    "jgcn.ops.kernels._native",
    ["jgcn/ops/kernels/kernels.cc"],
    extra_compile_args=flags,
    optional=True,
)
setup(ext_modules=[kernels], options={"build_ext": {"force": True}})
