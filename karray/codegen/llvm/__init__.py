"""Renders a kernel as LLVM IR for the host processor."""

from karray.codegen.llvm.module import render

__all__ = ["render"]
