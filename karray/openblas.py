"""Loads NumPy with OpenBLAS's idle threads set to sleep about as soon as karray's own do.

By default they spin for about 100 ms after loading and after each product, on the cores that the
next kernels need. OpenBLAS reads the setting once, as it loads.
"""

import importlib
import os
import sys

_VARIABLE = "OPENBLAS_THREAD_TIMEOUT"
# 2**20 cycles. With less, a loop of small products would have to wake the threads for each one.
_EXPONENT = "20"


def load_numpy() -> None:
    if "numpy" in sys.modules or _VARIABLE in os.environ:
        return
    os.putenv(_VARIABLE, _EXPONENT)
    try:
        importlib.import_module("numpy")
    finally:
        os.unsetenv(_VARIABLE)
