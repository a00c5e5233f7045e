"""Renders a kernel as LLVM IR for the host processor."""

from karray.codegen.llvm.module import ENTRY, argument_codes, render

__all__ = ["ENTRY", "argument_codes", "render"]
