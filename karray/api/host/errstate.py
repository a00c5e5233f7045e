"""Floating-point errors that a program wants raised, by `errstate` or by a warnings filter.

Kernels report none. So NumPy computes such a call, unless its result shows that there is no error.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from karray.api.base import values
from karray.api.base.float_errors import is_quiet as is_quiet
from karray.api.base.float_errors import raised
from karray.dispatch.fusion import payoff
from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.graph.storage import View
from karray.launch.device import CPU, Device

WANTED = "the program asks for floating-point errors, which kernels do not detect"


def require_quiet() -> None:
    if raised():
        raise values.NoKernel(WANTED)


def require_checkable(device: Device, size: int) -> None:
    """Before work whose result `require_finite` will see. An underflow leaves no trace there."""
    if (kinds := raised()) and ("under" in kinds or (device is CPU and payoff.is_medium(size))):
        raise values.NoKernel(WANTED)


def require_finite(result: View, operands: Sequence[Any] = ()) -> View:
    """An overflow, a division by zero or an invalid operation leaves an infinity or a NaN.

    It is no error if one comes from the `operands` of an elementwise operation on real numbers.
    """
    if not (raised() and result.dtype.kind in "fc"):
        return result
    # Left pending, it would be computed again for the check of each later step.
    evaluate(result.storage)
    x = values.from_view(result)
    if not np.isfinite(x).all():
        nans, infinities = np.isnan(x), np.isinf(x)
        for operand in operands if result.dtype.kind == "f" else ():
            if type(operand) is not int and np.result_type(operand).kind == "f":
                nans, infinities = nans & ~np.isnan(operand), infinities & np.isfinite(operand)
        if (nans | infinities).any():
            raise values.NoKernel(WANTED)
    return result
