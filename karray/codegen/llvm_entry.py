"""How a kernel for `cpu` is called. Loading one needs this, and nothing of the renderer."""

from karray.lang import ir

ENTRY = "kernel"
LAUNCH_SLOTS = 7


def argument_codes(kernel: ir.Kernel) -> str:
    """For each 8-byte word of the argument block, the `struct` code of what it starts with."""
    slots = ["P" if isinstance(p, ir.Buffer) else p.dtype.char for p in kernel.parameters]
    return "P" + "q" * (LAUNCH_SLOTS - 1) + "".join(slots) + "q" * bool(kernel.dynamic_local)
