"""Kernel IR to text: C in several dialects, and LLVM IR."""
