"""Builds the CSR kernel where there is a C++ compiler. The metadata is in setup.cfg."""

from runpy import run_path

from setuptools import Extension, setup

flags = run_path("jgcn/propagation/build.py")["compiler_flags"]()
kernel = Extension(
    "jgcn.propagation._csr", ["jgcn/propagation/csr.cc"], extra_compile_args=flags, optional=True
)
setup(ext_modules=[kernel])
