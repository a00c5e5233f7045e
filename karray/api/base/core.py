"""The base class of arrays: Python's operators and subscripts, on their way to the call cache.

What the cache does not take goes to the general functions, which `api.ndarray` supplies.
"""

import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles, routing, small_keys
from karray.api.base.call_cache import Call
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import host
from karray.launch import timing
from karray.launch.device import CPU
from karray.native import Handle
from karray.settings import settings


def _picks_second_zero() -> bool:
    """Whether NumPy's extremes of two zeros are the second, as ours are. It varies by CPU."""
    for zeros in np.array([0.0, -0.0] * 37, "f"), np.array([0.0, -0.0] * 37):
        for a, b in (zeros, -zeros), (zeros[::3], zeros[0]), (zeros[1], zeros):
            second = np.where(True, b, a).tobytes()
            if np.maximum(a, b).tobytes() != second or np.minimum(a, b).tobytes() != second:
                return False
    return True


EXACT_UFUNCS = frozenset(
    {
        *("add", "subtract", "multiply", "divide", "negative", "absolute", "square", "sqrt"),
        *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
        *("logical_and", "logical_or", "logical_xor", "logical_not", "isnan", "isinf", "isfinite"),
        *("positive", "fabs", "sign", "floor", "ceil", "trunc", "rint", "signbit", "conjugate"),
        *(("maximum", "minimum") if _picks_second_zero() else ()),
    }
)
"""Their kernels have NumPy's bits on real numbers."""

OPERATORS: dict[Call, str] = {}
"""The name of each one's ufunc."""
ASSIGNMENT = Call(operator.setitem, 2)
general = SimpleNamespace()

_ndarray, _asarray, _integer, _void = np.ndarray, np.asarray, np.integer, np.void
_product = operator.matmul
_BUFFER_FORMAT = 0x4
# One element takes a plan and a kernel of its own, which cost about as much as computing so many
# bytes. And an array that the program keeps is mostly needed whole in the end.
_SOON_COMPUTED_BYTES = 2**25
# A key with a slice, a new axis or an ellipsis among any integers, and a key with anything else.
_SLICING, _ADVANCED = -1, -2
# NumPy drops any error from a request for a buffer, Ctrl-C included, and asks next for
# `__array_struct__`. That raises the error again, unless it was a refusal.
_interruptions: dict[int, BaseException] = {}


def _operator(name: str, stem: str, arity: Any = 2, exact: Any = False) -> Call:
    numpys, exact = getattr(operator, f"__{stem}__"), exact or name in EXACT_UFUNCS
    call = Call(numpys, arity, exact=exact, ufunc=True, exponent=name == "power")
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
_POW, _SQUARE = _operator("power", "pow"), _operator("power", "pow", exact=True)


def _power(exponent: Any) -> Call:
    return _SQUARE if type(exponent) is int and exponent == 2 else _POW


def _binary(call: Call, x: Any, y: Any) -> Any:
    result = routing.applied(call, x, y)
    return call.general(x, y) if result is None else result


def _unary(call: Call, x: Handle) -> Any:
    result = routing.applied(call, x, x)
    return call.general(x) if result is None else result


def _in_place(call: Call, x: Handle, y: Any) -> Any:
    # Like a NumPy scalar, ours is not updated in place: `s += 1` binds the name to another.
    if handles.is_scalar(x):
        return _binary(call, x, y)
    return x if routing.updated(call, x, y, x) else general.in_place(OPERATORS[call], x, y)


def _matmul(x: Any, y: Any) -> Any:
    """NumPy gets small products, and those of a vector, which have no tiles to reuse."""
    if isinstance(x, Handle) and isinstance(y, Handle) and numpy_multiplies(x, y):
        return handles.answer(timing.in_numpy(_product)(handles.resident(x), handles.resident(y)))
    return general.matmul(x, y)


def numpy_multiplies(x: Handle, y: Handle) -> bool:
    a, b = handles.resident(x), handles.resident(y)
    ranks = native.rank_of(a) * native.rank_of(b)
    largest = max(native.size_of(a), native.size_of(b)) if ranks > 2 else 0
    return ranks > 0 and largest < settings.small


def _side(x: Handle) -> Any:
    return x.host_array if x.graph_view is None else x.graph_view


def _number(x: Handle) -> Any:
    return general.value(x) if x.host_array is None else x.host_array


def _is_integer(entry: Any) -> bool:
    if type(entry) is int:
        return True
    if type(entry) is _ndarray or handles.is_array(entry):
        # `isinstance` would go on to ask for its `__class__`.
        return False
    return isinstance(entry.host_array if handles.is_scalar(entry) else entry, _integer)


def _integers_in(key: Any) -> int:
    """How many integers a key has, unless it is `_SLICING` or `_ADVANCED`."""
    if type(key) is not tuple:
        is_slicing = type(key) is slice or key is None or key is ...
        return _SLICING if is_slicing else 1 if _is_integer(key) else _ADVANCED
    entries: tuple[Any, ...] = key
    count = len(entries)
    for entry in entries:
        if type(entry) is slice or entry is None or entry is ...:
            count = _SLICING
        elif not _is_integer(entry):
            return _ADVANCED
    return count


def _part(x: Handle, key: Any, integers: Any) -> View | None:
    """The view that a key selects from an array of numbers that NumPy cannot see yet."""
    view: View | None = x.graph_view
    if view is None or x.host_array is not None or not handles.is_array(x):
        return None
    is_view = integers == _SLICING or 0 <= integers < len(view.shape)
    return host.sliced(view, key) if is_view and view.dtype.names is None else None


def _is_soon_computed(x: Handle) -> bool:
    """Whether to compute all of a pending array that the program keeps, for one element of it."""
    view: View = x.graph_view
    is_on_cpu = view.storage.device is CPU and settings.small > 0 and not settings.array_scalars
    return is_on_cpu and view.storage.nbytes <= _SOON_COMPUTED_BYTES


def _assigned_sequence(x: Handle, key: Any, items: Any, integers: Any) -> bool:
    """It is converted apart from its target, which a bad item then leaves as it was."""
    a = x.host_array
    if integers == _ADVANCED:
        index = small_keys.for_numpy(a, key)
        return index is not None and _by_numpy(x, index, _asarray(items, a.dtype))
    if integers == native.rank_of(a) or not settings.small:
        return False
    part, source = a[key], _asarray(items, a.dtype)
    # A nested sequence, unlike an array, may not have more axes than the target.
    if native.rank_of(source) > native.rank_of(part):
        return False
    is_whole = native.size_of(source) == native.size_of(part)
    return (is_whole or routing.numpy_assigns(a, part)) and _by_numpy(x, key, source)


def _assigned(x: Handle, key: Any, value: Any) -> bool:
    a, source, integers = routing.shown(x), routing.shown(value), _integers_in(key)
    if a is None and integers == _ADVANCED:
        a = handles.resident(x)
    target: View | None = None
    if type(a) is not _ndarray:
        target = _part(x, key, integers)
    elif source is None and (type(value) is list or type(value) is tuple):
        return native.has_plain_dtype(a) and _assigned_sequence(x, key, value, integers)
    elif integers == _ADVANCED:
        if source is None and isinstance(value, Handle):
            source = handles.resident(value)
        if source is None:
            return False
        index = small_keys.for_numpy(a, key, native.size_of(source) == 1)
        return index is not None and _by_numpy(x, index, source)
    elif integers == native.rank_of(a):
        return source is not None and settings.small > 1 and _by_numpy(x, key, source)
    elif source is not None and routing.numpy_assigns(a, a):
        return _by_numpy(x, key, source)
    else:
        part = a[key]
        if source is not None and (
            routing.numpy_assigns(a, part) or routing.is_plain_copy(part, source)
        ):
            return _by_numpy(x, key, source)
        target = host.view_within(handles.view_of(x), part)
    if target is None:
        return False
    if routing.assigned(ASSIGNMENT, target, value):
        return True
    # Small work that no loop has repeated, or that does not fuse.
    if handles.is_minor(target.storage) and layout.size_of(target.shape) < settings.small:
        handles.whole_host(x)
        source = handles.resident(value) if isinstance(value, Handle) else source
        return source is not None and _by_numpy(x, key, source)
    return False


def _by_numpy(x: Handle, key: Any, source: Any) -> bool:
    handles.before_numpy_writes(x)
    x.host_array[key] = source
    return True


def holds_arrays(value: Any, depth: Any = 0) -> bool:
    """Whether this is ours, or has one of ours in tuples and lists: in a long list, at an end."""
    if not (type(value) is list or isinstance(value, tuple)) or depth > 9:
        return issubclass(type(value), Handle)
    for item in (value[0], value[-1]) if type(value) is list and len(value) > 16 else value:
        if holds_arrays(item, depth + 1):
            return True
    return False


class Base(Handle):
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

    @property
    def shape(self) -> Any:
        """The length of each axis. Assigning to it reshapes in place."""
        return _side(self).shape

    @shape.setter
    def shape(self, value: Any) -> None:
        general.set_shape(self, value)

    @property
    def dtype(self) -> Any:
        """The elements' type, a `numpy.dtype`. Assigning to it reinterprets their bytes."""
        return _side(self).dtype

    @dtype.setter
    def dtype(self, value: Any) -> None:
        general.set_dtype(self, value)

    @property
    def ndim(self) -> Any:
        """The number of axes."""
        return len(_side(self).shape)

    @property
    def size(self) -> Any:
        """The number of elements."""
        return _side(self).size

    @property
    def T(self) -> Any:
        """A view with the axes reversed."""
        if type(a := handles.resident(self)) is _ndarray:
            return handles.wrap(a.T, handles.root_of(self))
        return general.transpose(self)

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
        integers = _integers_in(key)
        if integers > 0 and (element := native.element_of(self.host_array, key)) is not None:
            return handles.answer(element)
        if self.host_array is None and handles.in_memory(self) is None:
            if (view := _part(self, key, integers)) is not None:
                return handles.showing(self, view)
            if integers >= 0 and not native.is_temporary(self) and _is_soon_computed(self):
                handles.whole_host(self)
            handles.resident(self)
        a = self.host_array
        if type(a) is _ndarray:
            if integers == _ADVANCED:
                if (index := small_keys.for_numpy(a, key)) is not None:
                    return handles.wrap(a[index])
            elif native.number_type(a) is not _void:
                part = a[key]
                is_view = type(part) is _ndarray
                return (
                    handles.wrap(part, handles.root_of(self)) if is_view else handles.answer(part)
                )
        return general.get(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if settings.small > 1 and native.fits_element(self.host_array, key, value):
            handles.before_numpy_writes(self)
            native.set_element(self.host_array, key, value)
        elif not _assigned(self, key, value):
            general.set(self, key, value)

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __array_ufunc__(self, ufunc: Any, method: Any, /, *inputs: Any, **kwargs: Any) -> Any:
        """NumPy sends `x[0] * x` here too."""
        call = general.ufuncs.get(ufunc) if method == "__call__" and not kwargs else None
        result = None if call is None else routing.served(call, inputs, None)
        return general.ufunc(self, ufunc, method, *inputs, **kwargs) if result is None else result

    def _export(self, typed: Any) -> Any:
        _interruptions.clear()
        try:
            return general.buffer(self, typed)
        except (BufferError, TypeError, MemoryError):
            raise
        except BaseException as error:
            _interruptions[id(self)] = error
            raise

    def __buffer__(self, flags: Any) -> memoryview:
        """Python asks for this from version 3.12 on, unless `native` has supplied a quicker way."""
        return memoryview(self._export(bool(flags & _BUFFER_FORMAT)))

    @property
    def __array_struct__(self) -> Any:
        if id(self) in _interruptions:
            raise _interruptions.pop(id(self))
        return general.struct(self)
