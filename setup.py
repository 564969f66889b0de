"""Builds the CPU kernels where there is a C++ compiler. The metadata is in setup.cfg."""

from runpy import run_path

from setuptools import Extension, setup

flags = run_path("jgcn/kernels/build.py")["compiler_flags"]()
kernels = Extension(
    "jgcn.kernels._native", ["jgcn/kernels/kernels.cc"], extra_compile_args=flags, optional=True
)
setup(ext_modules=[kernels], options={"build_ext": {"force": True}})
