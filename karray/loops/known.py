"""Names for the functions and types that a compiled loop supports, the same in every process."""

import builtins
import marshal
import sys
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any

import numpy as np

from karray import caches
from karray.api.ufunc import ufuncs
from karray.backends import diskcache
from karray.lang.frontend import source
from karray.lang.frontend.codes import as_written
from karray.lang.values.symbol import NUMBER_TYPES

_MODULES = {"karray": "numpy", "karray.linalg": "numpy.linalg"}
_MODULES |= {name: name for name in ("builtins", "math", "cmath")}


_OF_NUMPY = """
    all amax amin any arange argmax argmin around array asarray clip copy count_nonzero cross cumsum
    dot empty empty_like eye flip full full_like identity inner interp linalg.norm matmul max mean
    min nonzero ones ones_like outer prod ravel reshape round searchsorted std sum trace transpose
    var where zeros zeros_like
"""
_OF_PYTHON = """
    abs all any bool complex divmod enumerate float int len max min pow range reversed round sum zip
"""
_OF_ARRAYS = """
    all any argmax argmin astype clip copy cumsum dot fill flatten max mean min nonzero prod ravel
    reshape searchsorted std sum trace transpose var
"""
ARRAY_METHODS = frozenset(_OF_ARRAYS.split())
_CALLED = {f"numpy.{name}" for name in _OF_NUMPY.split()}
_CALLED |= {f"builtins.{name}" for name in _OF_PYTHON.split()}

SCIPYS = "scipy.special."
# Some of SciPy's other ufuncs warn whatever its settings, which would run Python code within an
# iteration.
_OF_SCIPY = """
    beta betaln binom boxcox cbrt dawsn ellipe ellipk entr erf erfc erfcx erfi exp1 exp10 exp2 expi
    expit expm1 exprel gamma gammainc gammaincc gammaln gammasgn huber i0 i0e i1 i1e iv ive j0 j1 jv
    k0 k0e k1 k1e kl_div kv kve log1p log_expit log_ndtr loggamma logit ndtr ndtri poch psi rel_entr
    rgamma voigt_profile wofz xlog1py xlogy y0 y1 yv
"""
_CALLED |= {SCIPYS + name for name in _OF_SCIPY.split()}


def scipy_warns() -> bool:
    """Whether the program has asked SciPy's special functions to warn of their errors."""
    return "warn" in sys.modules["scipy.special"].geterr().values()


def can_be_called(name: str) -> bool:
    """Whether `tracing/functions.py`, which takes long to import, has a function of this name."""
    module, _, own = name.partition(".")
    found = vars(np).get(own) if module == "numpy" else None
    is_number = isinstance(found, type) and found in NUMBER_TYPES
    return name in _CALLED or module in ("math", "cmath") or is_number or type(found) is np.ufunc


def name_of(value: Any) -> str | None:
    """A name such as `math.sin`, or None. karray's `sum` is `numpy.sum`. No user's code runs."""
    kind = type(value)
    if ufuncs.Counterpart in kind.__mro__:
        return name_of(value._numpy)
    if kind is np.ufunc:
        name = value.__name__
        if vars(np).get(name) is value:
            return f"numpy.{name}"
        special = getattr(sys.modules.get("scipy.special"), "__dict__", {})
        return SCIPYS + name if special.get(name) is value else None
    if issubclass(kind, np.dtype):
        return f"dtype.{value.char}" if value.isnative and value.isbuiltin else None
    if kind is type:
        module = np if issubclass(value, np.generic) else builtins
        is_its_own = vars(module).get(value.__name__) is value
        return f"{module.__name__}.{value.__name__}" if is_its_own else None
    is_function = kind in (FunctionType, BuiltinFunctionType) or source.is_own_function(value)
    if is_function and getattr(value, "__module__", None) in _MODULES:
        is_its_own = getattr(sys.modules[value.__module__], value.__name__, None) is value
        # A program may have put a function of its own in one of Python's modules.
        is_original = kind is BuiltinFunctionType or value.__module__.startswith("karray")
        if is_its_own and is_original:
            return f"{_MODULES[value.__module__]}.{value.__name__}"
    return None


def path_of(ufunc: np.ufunc) -> str:
    """The dotted name under which a ufunc of NumPy's or SciPy's can be imported."""
    name = name_of(ufunc) or ""
    return name if name.startswith(SCIPYS) else f"numpy._core.umath.{ufunc.__name__}"


@caches.memoized(1024)
def _digest(code: CodeType, filename: str) -> bytes:
    # Later versions of marshal's format depend on reference counts, and so are not repeatable.
    return diskcache.digest_of(marshal.dumps(code, 2))


def digest_of(code: CodeType) -> bytes:
    """A digest of a function's code, or empty if the code holds objects that marshal refuses."""
    try:
        return _digest(as_written(code), code.co_filename)
    except ValueError:
        return b""
