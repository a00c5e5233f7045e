"""What `_native.c` does, for an installation that could not compile it."""

import functools
import inspect
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from karray.settings import settings

if TYPE_CHECKING:
    from karray.api.base.arrays import Array

_Method: TypeAlias = Callable[..., Any]

_new, _ndarray = object.__new__, np.ndarray
_given = SimpleNamespace()
_BUFFER_FORMAT = 0x4


def install(**given: Any) -> None:
    """Supply the classes, and the functions that take whatever is not small."""
    vars(_given).update(given)


def wrap(value: Any, base: "Array | None" = None, /) -> "Array":
    """A CPU array that takes over a NumPy result, or that is a NumPy view of `base`."""
    result: Array = _new(_given.array if type(value) is _ndarray else _given.scalar)
    result.host_array, result.graph_view, result.view_base = value, None, base
    return result


def answer(result: Any, /, *operands: Any) -> Any:
    """What the caller gets for NumPy's result. A `Scalar` among the operands gives another."""
    is_array = type(result) is _ndarray
    if not (is_array or settings.array_scalars or _given.scalar in map(type, operands)):
        return result
    # As in `wrap`, a call of which would take as long as NumPy's small operation.
    made: Array = _new(_given.array if is_array else _given.scalar)
    made.host_array, made.graph_view, made.view_base = result, None, None
    return made


def showing(view: Any, /) -> "Array":
    """The array for a view that no other array shows."""
    result: Array = _new(_given.array)
    result.host_array, result.graph_view, result.view_base = None, view, None
    return result


def _shown(x: Any) -> Any:
    if isinstance(x, Base):
        return x.host_array
    return x if (x.dtype.type if type(x) is _ndarray else type(x)) in _given.numbers else None


def _are_small(a: Any, b: Any) -> bool:
    if a is None or b is None:
        return False
    size, other, small = getattr(a, "size", 1), getattr(b, "size", 1), settings.small
    if size * other < small:
        return True
    try:
        return max(size, other) < small and np.broadcast(a, b).size < small
    except (ValueError, RuntimeError):
        # They do not broadcast, or have more axes than `broadcast` takes.
        return False


def for_ufunc(ufunc: np.ufunc, arity: int, general: _Method, /) -> _Method:
    """`general`, but NumPy gets calls with no options on small arrays."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and len(args) == arity:
            x, y = args[0], args[-1]
            a, b = _shown(x), _shown(y)
            # The default device has no say in a result that is NumPy's scalar.
            numbers = _ndarray not in (type(a), type(b)) and not settings.array_scalars
            if (numbers or isinstance(x, Base) or isinstance(y, Base)) and _are_small(a, b):
                return answer(ufunc(a) if arity == 1 else ufunc(a, b), x, y)
        return general(*args, **kwargs)

    return call


def holds_arrays(value: Any, /) -> bool:
    """Whether this is ours, or has one of ours in tuples and lists: in a long list, at an end."""
    return _holds_arrays(value, 0)


def _holds_arrays(value: Any, depth: int) -> bool:
    if not (type(value) is list or issubclass(type(value), tuple)) or depth > 8:
        return issubclass(type(value), Base)
    items = (value[0], value[-1]) if type(value) is list and len(value) > 16 else value
    return any(_holds_arrays(item, depth + 1) for item in items)


def intercept(kind: Any, handler: _Method, /) -> None:
    """Make `handler(callee, args, kwargs or None)` take the calls whose arguments hold ours."""
    own_call = inspect.unwrap(kind.__call__)

    @functools.wraps(own_call)
    def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        if any(map(holds_arrays, (*args, *kwargs.values()))):
            return handler(callee, args, kwargs)
        return own_call(callee, *args, **kwargs)

    kind.__call__ = call


def _binary(name: str, function: _Method) -> _Method:
    def method(x: Any, y: Any) -> Any:
        a, b = _shown(x), _shown(y)
        # Python's complex would take a float64 for a float, and answer itself.
        if not _are_small(a, b) or (type(a) is complex and type(b) is np.float64):
            return _given.binary(name, x, y)
        return answer(function(a, b), x, y)

    return method


def _arithmetic(name: str, stem: str) -> tuple[_Method, _Method, _Method]:
    forward = _binary(name, getattr(operator, f"__{stem}__"))
    update = getattr(operator, f"__i{stem}__")

    def in_place(x: "Array", y: Any) -> Any:
        if type(x) is _given.scalar:
            return forward(x, y)
        a, b = x.host_array, _shown(y)
        if b is None or not _are_small(a, 0) or (name == "power" and type(b) is _ndarray):
            return _given.in_place(name, x, y)
        x._before_small_write()
        update(a, b)
        return x

    return forward, lambda y, x: forward(x, y), in_place


def _unary(name: str, function: _Method) -> _Method:
    def method(x: Any) -> Any:
        return (
            answer(function(x.host_array), x)
            if _are_small(x.host_array, 0)
            else _given.unary(name, x)
        )

    return method


def _matmul(x: Any, y: Any) -> Any:
    a, b = (each.host_array if isinstance(each, Base) else None for each in (x, y))
    if type(a) is type(b) is _ndarray and (ranks := a.ndim * b.ndim):
        small = settings.small
        if small > (0 if ranks <= 2 else max(a.size, b.size)):
            return answer(a @ b)
    return _given.matmul(x, y)


def _conversion(convert: _Method) -> _Method:
    return lambda x: convert(_given.value(x) if x.host_array is None else x.host_array)


def _is_basic(key: Any) -> bool:
    for entry in key if type(key) is tuple else (key,):
        if type(entry) is int or type(entry) is slice or entry is None or entry is ...:
            continue
        if not isinstance(entry.host_array if type(entry) is _given.scalar else entry, np.integer):
            return False
    return True


class Base:
    """The fields of an array, and its operators."""

    __slots__ = ("__weakref__", "graph_view", "host_array", "view_base")

    host_array: Any
    graph_view: Any
    view_base: Any

    __add__, __radd__, __iadd__ = _arithmetic("add", "add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract", "sub")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply", "mul")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide", "truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide", "floordiv")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder", "mod")
    __pow__, __rpow__, __ipow__ = _arithmetic("power", "pow")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and", "and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or", "or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor", "xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("left_shift", "lshift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("right_shift", "rshift")
    __lt__, __le__ = _binary("less", operator.lt), _binary("less_equal", operator.le)
    __gt__, __ge__ = _binary("greater", operator.gt), _binary("greater_equal", operator.ge)
    __eq__: Any = _binary("equal", operator.eq)
    __ne__: Any = _binary("not_equal", operator.ne)
    __neg__, __pos__ = _unary("negative", operator.neg), _unary("positive", operator.pos)
    __abs__, __invert__ = _unary("absolute", operator.abs), _unary("invert", operator.invert)
    __bool__, __index__ = _conversion(bool), _conversion(operator.index)
    __int__, __float__ = _conversion(int), _conversion(float)

    def __matmul__(self, other: Any) -> Any:
        return _matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _matmul(other, self)

    def __getitem__(self: Any, key: Any) -> Any:
        a = self.host_array
        if type(a) is not _ndarray or a.dtype.names or not _is_basic(key):
            return _given.get(self, key)
        part, base = a[key], self if self.view_base is None else self.view_base
        return wrap(part, base) if type(part) is _ndarray else answer(part)

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        a, source = self.host_array, _shown(value)
        takes = type(a) is _ndarray and source is not None and _is_basic(key)
        if takes and (a.size < settings.small or a[key].size < settings.small):
            self._before_small_write()
            a[key] = source
        else:
            _given.set(self, key, value)

    def __array_ufunc__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _given.ufunc(self, *args, **kwargs)

    @property
    def __array_struct__(self) -> Any:
        return _given.struct(self)

    def __buffer__(self, flags: int) -> memoryview:
        """Python asks for this from version 3.12 on."""
        return memoryview(_given.buffer(self, bool(flags & _BUFFER_FORMAT)))

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")
