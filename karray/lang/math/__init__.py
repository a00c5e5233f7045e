"""Definitions of the table's operations, written in the kernel language."""
