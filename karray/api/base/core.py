"""The base class of arrays, which passes Python's operators to the call cache.

Calls that the cache does not handle go to the general functions, which `api.ndarray` supplies.
"""

import operator
from typing import Any

import numpy as np

from karray import native
from karray.api.base import call_cache, handles, routing, subscripting
from karray.api.base.call_cache import Call
from karray.api.base.viewing import Viewing
from karray.api.base.viewing import general as general
from karray.dispatch.memory import host
from karray.lang.ops.table import OPERATIONS
from karray.native import Handle

OPERATORS: dict[Call, str] = {}
"""The name of the ufunc behind each operator."""

_product, _numpys_matmul = operator.matmul, np.matmul
_BUFFER_FORMAT = 0x4
# NumPy swallows any error from a buffer request, even Ctrl-C, and then asks for `__array_struct__`.
# So an error other than a refusal is kept here for that property to raise again.
_interruptions: dict[int, BaseException] = {}


def _operator(name: str, stem: str, arity: Any = 2) -> Call:
    call = call_cache.of_ufunc(getattr(operator, f"__{stem}__"), arity, OPERATIONS[name])
    call.update, OPERATORS[call] = getattr(operator, f"__i{stem}__", None), name
    return call


_ADD = _operator("add", "add")
_SUB = _operator("subtract", "sub")
_MUL = _operator("multiply", "mul")
_TRUEDIV = _operator("divide", "truediv")
_FLOORDIV = _operator("floor_divide", "floordiv")
_MOD = _operator("remainder", "mod")
_AND = _operator("bitwise_and", "and")
_OR = _operator("bitwise_or", "or")
_XOR = _operator("bitwise_xor", "xor")
_LSHIFT = _operator("left_shift", "lshift")
_RSHIFT = _operator("right_shift", "rshift")
_LT = _operator("less", "lt")
_LE = _operator("less_equal", "le")
_EQ = _operator("equal", "eq")
_NE = _operator("not_equal", "ne")
_GT = _operator("greater", "gt")
_GE = _operator("greater_equal", "ge")
_NEG = _operator("negative", "neg", 1)
_POS = _operator("positive", "pos", 1)
_ABS = _operator("absolute", "abs", 1)
_INVERT = _operator("invert", "invert", 1)
_POW = _operator("power", "pow")
_SQUARE = Call(operator.pow, 2, exact=True, ufunc=True, exponent=True)
_SQUARE.update, OPERATORS[_SQUARE] = operator.ipow, "power"
_SQUARE.loops = native.InnerLoops(np.square)


def _power(exponent: Any) -> Call:
    return _SQUARE if type(exponent) is int and exponent == 2 else _POW


def _binary(call: Call, x: Any, y: Any) -> Any:
    result = routing.applied(call, x, y)
    return call.general(x, y) if result is None else result


def _unary(call: Call, x: Handle) -> Any:
    result = routing.applied(call, x, x)
    return call.general(x) if result is None else result


def _in_place(call: Call, x: Handle, y: Any) -> Any:
    # Like NumPy's scalars, ours are immutable: `s += 1` binds the name to a new one.
    if handles.is_scalar(x):
        return _binary(call, x, y)
    return x if routing.updated(call, x, y, x) else general.in_place(OPERATORS[call], x, y)


def _matmul(x: Any, y: Any) -> Any:
    result = routing.product(_product, x, y)
    return general.matmul(x, y) if result is None else result


def _ufunc_result(ufunc: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of a call of NumPy's ufunc, or None if the general function must take it."""
    call: Call | None = general.ufuncs.get(ufunc)
    if call is None:
        if kwargs:
            return None
        if ufunc is _numpys_matmul:
            return routing.product(ufunc, inputs[0], inputs[1])
        return routing.foreign(ufunc, inputs)
    if not kwargs:
        return routing.served(call, inputs) if len(inputs) == call.arity else None
    outs = kwargs.get("out")
    if len(kwargs) > 1 or type(outs) is not tuple or len(inputs) != call.arity:
        return None
    return outs[0] if routing.updated(call, inputs[0], inputs[-1], outs[0]) else None


def _number(x: Handle) -> Any:
    return general.value(x) if x.host_array is None else x.host_array


def holds_arrays(value: Any, depth: Any = 0) -> bool:
    """Whether a value is a karray array, or holds one in nested tuples and lists.

    Only the first and last items of a long list are examined.
    """
    if not (type(value) is list or isinstance(value, tuple)) or depth > 9:
        return issubclass(type(value), Handle)
    for item in (value[0], value[-1]) if type(value) is list and len(value) > 16 else value:
        if holds_arrays(item, depth + 1):
            return True
    return False


class Base(Viewing):
    """An array's operators."""

    __slots__ = ()

    def __add__(self, other: Any) -> Any:
        return _binary(_ADD, self, other)

    def __radd__(self, other: Any) -> Any:
        return _binary(_ADD, other, self)

    def __iadd__(self, other: Any) -> Any:
        return _in_place(_ADD, self, other)

    def __sub__(self, other: Any) -> Any:
        return _binary(_SUB, self, other)

    def __rsub__(self, other: Any) -> Any:
        return _binary(_SUB, other, self)

    def __isub__(self, other: Any) -> Any:
        return _in_place(_SUB, self, other)

    def __mul__(self, other: Any) -> Any:
        return _binary(_MUL, self, other)

    def __rmul__(self, other: Any) -> Any:
        return _binary(_MUL, other, self)

    def __imul__(self, other: Any) -> Any:
        return _in_place(_MUL, self, other)

    def __truediv__(self, other: Any) -> Any:
        return _binary(_TRUEDIV, self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _binary(_TRUEDIV, other, self)

    def __itruediv__(self, other: Any) -> Any:
        return _in_place(_TRUEDIV, self, other)

    def __floordiv__(self, other: Any) -> Any:
        return _binary(_FLOORDIV, self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return _binary(_FLOORDIV, other, self)

    def __ifloordiv__(self, other: Any) -> Any:
        return _in_place(_FLOORDIV, self, other)

    def __mod__(self, other: Any) -> Any:
        return _binary(_MOD, self, other)

    def __rmod__(self, other: Any) -> Any:
        return _binary(_MOD, other, self)

    def __imod__(self, other: Any) -> Any:
        return _in_place(_MOD, self, other)

    def __and__(self, other: Any) -> Any:
        return _binary(_AND, self, other)

    def __rand__(self, other: Any) -> Any:
        return _binary(_AND, other, self)

    def __iand__(self, other: Any) -> Any:
        return _in_place(_AND, self, other)

    def __or__(self, other: Any) -> Any:
        return _binary(_OR, self, other)

    def __ror__(self, other: Any) -> Any:
        return _binary(_OR, other, self)

    def __ior__(self, other: Any) -> Any:
        return _in_place(_OR, self, other)

    def __xor__(self, other: Any) -> Any:
        return _binary(_XOR, self, other)

    def __rxor__(self, other: Any) -> Any:
        return _binary(_XOR, other, self)

    def __ixor__(self, other: Any) -> Any:
        return _in_place(_XOR, self, other)

    def __lshift__(self, other: Any) -> Any:
        return _binary(_LSHIFT, self, other)

    def __rlshift__(self, other: Any) -> Any:
        return _binary(_LSHIFT, other, self)

    def __ilshift__(self, other: Any) -> Any:
        return _in_place(_LSHIFT, self, other)

    def __rshift__(self, other: Any) -> Any:
        return _binary(_RSHIFT, self, other)

    def __rrshift__(self, other: Any) -> Any:
        return _binary(_RSHIFT, other, self)

    def __irshift__(self, other: Any) -> Any:
        return _in_place(_RSHIFT, self, other)

    def __pow__(self, other: Any, modulus: Any = None) -> Any:
        return _binary(_power(other), self, other) if modulus is None else NotImplemented

    def __rpow__(self, other: Any, modulus: Any = None) -> Any:
        return _binary(_POW, other, self) if modulus is None else NotImplemented

    def __ipow__(self, other: Any) -> Any:  # type: ignore[misc]
        return _in_place(_power(other), self, other)

    def __lt__(self, other: Any) -> Any:
        return _binary(_LT, self, other)

    def __le__(self, other: Any) -> Any:
        return _binary(_LE, self, other)

    def __eq__(self, other: Any) -> Any:
        return _binary(_EQ, self, other)

    def __ne__(self, other: Any) -> Any:
        return _binary(_NE, self, other)

    def __gt__(self, other: Any) -> Any:
        return _binary(_GT, self, other)

    def __ge__(self, other: Any) -> Any:
        return _binary(_GE, self, other)

    def __neg__(self) -> Any:
        return _unary(_NEG, self)

    def __pos__(self) -> Any:
        return _unary(_POS, self)

    def __abs__(self) -> Any:
        return _unary(_ABS, self)

    def __invert__(self) -> Any:
        return _unary(_INVERT, self)

    def __matmul__(self, other: Any) -> Any:
        return _matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _matmul(other, self)

    def __len__(self) -> Any:
        if self.host_array is not None:
            return len(self.host_array)
        if not (shape := self.graph_view.shape):
            raise TypeError("len() of unsized object")
        return shape[0]

    def __bool__(self) -> bool:
        return bool(_number(self))

    def __index__(self) -> Any:
        return operator.index(_number(self))

    def __int__(self) -> Any:
        return int(_number(self))

    def __float__(self) -> Any:
        return float(_number(self))

    def __getitem__(self, key: Any) -> Any:
        found = subscripting.get(self, key)
        return general.get(self, key) if found is None else found

    def __setitem__(self, key: Any, value: Any) -> None:
        if not subscripting.assigned(self, key, value):
            general.set(self, key, value)

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __array_ufunc__(self, ufunc: Any, method: Any, /, *inputs: Any, **kwargs: Any) -> Any:
        """NumPy calls this for operators on its own arrays and scalars too, as in `x[0] * x`."""
        result = _ufunc_result(ufunc, inputs, kwargs) if method == "__call__" else None
        return general.ufunc(self, ufunc, method, *inputs, **kwargs) if result is None else result

    def _export(self, typed: Any) -> Any:
        _interruptions.clear()
        try:
            if native.has_plain_dtype(self.host_array):
                return host.export(handles.view_of(self))
            return general.buffer(self, typed)
        except (BufferError, TypeError, MemoryError):
            raise
        except BaseException as error:
            _interruptions[id(self)] = error
            raise

    def __buffer__(self, flags: Any) -> memoryview:
        """Python 3.12 and later call this, unless `native` has installed a quicker way."""
        return memoryview(self._export(bool(flags & _BUFFER_FORMAT)))

    @property
    def __array_struct__(self) -> Any:
        if id(self) in _interruptions:
            raise _interruptions.pop(id(self))
        return general.struct(self)
