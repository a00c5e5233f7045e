"""The short path of functions, on which NumPy answers a whole call if its work is small.

Any argument that the short path does not recognise, and any error, is left to the general function.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray import native
from karray.api.base import handles, nested, routing, values
from karray.api.base.arrays import DTYPES, NUMBERS, PYTHON_NUMBERS, Array, Scalar
from karray.api.base.entries import UfuncEntry, Wrapper
from karray.dispatch.ops.fallback import announce
from karray.lang.values.records import is_structure
from karray.launch import timing
from karray.launch.device import CPU
from karray.native import Arguments
from karray.settings import settings

_Function: TypeAlias = Callable[..., Any]

NOT_FOR_NUMPY = frozenset({"out", "overwrite_input", "copy", "device", "like"})
"""Parameters that write, share memory or name a device."""

_ndarray, _SMALL = np.ndarray, timing.SMALL
_NUMPYS = np.generic, np.ndarray
_NUMPY_NUMBERS = NUMBERS - PYTHON_NUMBERS
_PLAIN = NUMBERS | {type(None), type(...), str, type, slice, np.ufunc, *map(type, DTYPES)}
# A longer list that starts with a number is not searched. NumPy can still convert arrays in it.
_LONGEST_SEARCHED = 16
_DEEPEST, _DECLINED = nested.DEEPEST, object()


def _references_if_held_once() -> int:
    """The reference count of a function's own new object, which differs among Python's versions."""
    new = object()
    return native.references_to(new)


_HELD_ONCE = _references_if_held_once()


def elements(x: Any) -> Any:
    """An argument's number of elements, for measuring work. Lists are assumed not to be ragged."""
    kind = type(x)
    if kind is _ndarray:
        return int(native.size_of(x))
    if kind is Array:
        return x.size
    if kind is range or kind is deque:
        return len(x)
    return len(x) and len(x) * elements(x[0]) if kind is list or kind is tuple else 1


def _is_data(items: Any) -> bool:
    if len(items) <= _LONGEST_SEARCHED:
        return False
    first = items[0]
    if (type(first) is list or type(first) is tuple) and first:
        first = first[0]
    return type(first) in NUMBERS


def _shown(x: Any, args: Arguments, depth: Any) -> Any:
    """An argument as NumPy should get it, or `_DECLINED`. A pending CPU array is left as it is."""
    kind = type(x)
    if kind is int or kind is float:
        return x
    if kind is Array or (kind is Scalar and settings.array_scalars):
        if (a := native.host_array_of(x)) is None and (a := handles.resident(x)) is None:
            args.largest = max(args.largest, float(x.size))
            args.pending = [*(args.pending or ()), x]
            return x if handles.view_of(x).storage.device is CPU else _DECLINED
        size = native.size_of(a)
        args.largest = max(args.largest, size)
        # A structured result may be declined, so do not spend long on computing one.
        return a if size < settings.small or native.has_plain_dtype(a) else _DECLINED
    if kind is tuple or kind is list:
        if not _is_data(x):
            return _lent(x, args, depth + 1) if depth < _DEEPEST else _DECLINED
        args.largest = max(args.largest, float(elements(x)))
        return x
    if kind is _ndarray and native.has_plain_dtype(x):
        args.largest = max(args.largest, native.size_of(x))
        return x
    if kind is type or kind in _PLAIN:
        return x
    # A range may be too long to have a `len`.
    is_short_range = kind is range and not x[settings.small :]
    if not (is_short_range or (kind is deque and x and type(x[0]) in NUMBERS)):
        return _DECLINED
    args.largest = max(args.largest, len(x))
    return x


def _lent(items: Any, args: Arguments, depth: Any) -> Any:
    """Apply `_shown` to each item of a list or tuple, which is copied only if an item changes."""
    lent = items
    for position, x in enumerate(items):
        if (shown := _shown(x, args, depth)) is x:
            continue
        if shown is _DECLINED:
            return shown
        if type(items) is tuple:
            lent = native.replaced(lent, position, shown, lent is not items)
        else:
            lent = list(items) if lent is items else lent
            lent[position] = shown
    return lent


def _holder(result: Any, base: Any, x: Any) -> Any:
    """The karray array in argument `x` that NumPy's result is, or whose memory it views.

    Returns None if there is none, and `_DECLINED` if the memory belongs to a NumPy argument.
    """
    a = x if type(x) is _ndarray else native.host_array_of(x)
    if a is not None:
        # NumPy gives a view the base of the array that it was made from, if that has one.
        if result is not a and (base is None or (base is not a and base is not native.base_of(a))):
            return None
        return _DECLINED if a is x else x if result is a else handles.root_of(x)
    found = None
    if (type(x) is tuple or type(x) is list) and not _is_data(x):
        for item in x:
            found = _joined(result, found, _holder(result, base, item))
    return found


def _joined(result: Any, first: Any, second: Any) -> Any:
    """Combine the answers of `_holder` for two arguments."""
    if first is None or first is second:
        return second
    if second is None or native.host_array_of(first) is result:
        return first
    return second if native.host_array_of(second) is result else _DECLINED


def _received_each(path: Any, results: Any, args: Arguments) -> Any:
    for result in results:
        if type(result) is not int:
            break
    else:
        return results
    items = []
    for result in results:
        if (item := _received(path, result, args)) is _DECLINED:
            return item
        items.append(item)
    kind = type(results)
    return tuple(items) if kind is tuple else getattr(results, "_make", kind)(items)


def _of_other_dtype(path: Any, result: Any, args: Arguments) -> Any:
    """Take a new result that is not of plain numbers. A second call would repeat its warnings."""
    # Objects may be the lent arrays, and a structured scalar may be a view of one.
    if result.dtype.hasobject or isinstance(result, np.void):
        return _DECLINED
    if values.is_supported(result.dtype) or is_structure(result.dtype):
        return values.from_numpy(result, CPU)
    name = getattr(path._numpys, "__name__", "a call")
    announce(name, f"kernels do not compute in {result.dtype}", int(args.largest))
    return result


def _received(path: Any, result: Any, args: Arguments) -> Any:
    """NumPy's result converted to karray's types, or `_DECLINED`."""
    kind = type(result)
    if kind is not _ndarray:
        if result is None or kind is int or kind is bool or kind is float:
            return result
        if kind is not tuple and kind in _NUMPY_NUMBERS:
            return handles.answer(result)
        if isinstance(result, (tuple, list)):
            return _received_each(path, result, args)
        if kind in _PLAIN or not issubclass(kind, _NUMPYS):
            return result
        return _DECLINED if issubclass(kind, _ndarray) else _of_other_dtype(path, result, args)
    base, holder = native.base_of(result), None
    for position in range(args.total):
        holder = _joined(result, holder, _holder(result, base, args.at(position)))
    if holder is None and base is not None:
        is_own = type(base) is _ndarray and native.base_of(base) is None
        holder = None if is_own else _DECLINED
    if not native.has_plain_dtype(result):
        return _of_other_dtype(path, result, args) if holder is None else _DECLINED
    if holder is _DECLINED or native.host_array_of(holder) is result:
        return holder
    return handles.wrap(result, holder)


class Threshold:
    """Gives NumPy the calls whose work is under `times` the small size, pending or not.

    If the arrays are in memory, the multiple is `in_memory` instead. That may exceed `times` only
    for a function whose kernels give NumPy's bits, or results would not repeat.

    `measure` takes the call's arguments and returns how many elements NumPy would read or make. It
    may be given pending arrays, and its answer must not depend on whether they are pending. Without
    a measure, the work is the size of the largest array.
    """

    __slots__ = ("in_memory", "measure", "times")

    def __init__(self, times: Any, measure: Any = None, in_memory: Any = None) -> None:
        self.times, self.measure = times, measure
        self.in_memory = times if in_memory is None else in_memory

    def __call__(self, *args: Any, **options: Any) -> Any:
        """The work divided by `times`, for use inside another measure."""
        if self.measure is not None:
            return self.measure(*args, **options) / self.times
        return max([elements(x) for x in (*args, *options.values())]) / self.times


class ShortPath(Wrapper):
    """Calls `numpys` if the work is under `threshold`, and otherwise the general function.

    A call may have at most `positional` positional arguments. `is_bounded` means that small arrays
    imply small work, so the measure can be skipped. `method` is a quicker equivalent for when the
    first argument is an array.

    `written` is the position of an argument that the function writes to, and `takes_out` allows
    `out=`. A function that `makes_arrays` puts them on the default device, whatever it is given.
    """

    def __init__(
        self,
        numpys: Any,
        positional: Any,
        threshold: Threshold,
        *,
        is_bounded: Any = True,
        method: Any = None,
        written: Any = -1,
        takes_out: Any = False,
        makes_arrays: Any = False,
    ) -> None:
        self._positional, self._threshold = positional, threshold
        self._is_bounded, self._numpys = is_bounded, numpys
        self._method, self._written, self._makes_arrays = method, written, makes_arrays
        self._refused = NOT_FOR_NUMPY - {"out"} if takes_out else NOT_FOR_NUMPY

    def before(self, general: Any) -> _Function:
        """Put this path in front of `general`, and return the combined function."""
        self.general = general
        return self

    def called(self, args: Arguments) -> Any:
        result = _answer(self, args)
        if result is not _DECLINED:
            return result
        # Drop the lent arrays, since the general function may count references to their memory.
        args.take_back()
        return args.passed_to(self.general)


class FallbackPath(ShortPath):
    """The short path of a function that has no kernel. A call that must be counted avoids it."""

    def called(self, args: Arguments) -> Any:
        return (
            args.passed_to(self.general) if routing.is_watched() else ShortPath.called(self, args)
        )


class BuiltinPath(ShortPath):
    """The short path of a built-in function, which does not bind as a method."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self


def _is_small(path: ShortPath, args: Arguments) -> bool:
    threshold: Threshold = path._threshold
    is_at_hand = args.pending is None
    limit: float = settings.small * (threshold.in_memory if is_at_hand else threshold.times)
    if threshold.measure is None or not limit:
        return args.largest < limit
    if path._is_bounded and is_at_hand and args.largest < limit:
        return True
    try:
        return float(args.lent_to(threshold.measure)) < limit
    except Exception:
        return False


def _readied(target: Any) -> bool:
    """Prepare an argument for NumPy to write, or return False if it is not writable.

    NumPy's own check is not enough, since `ufunc.at` ignores the read-only flag.
    """
    if type(target) is not Array:
        return native.is_writable(target)
    if not native.is_writable(native.host_array_of(target)):
        return False
    handles.before_numpy_writes(target)
    return True


def _answer(path: ShortPath, args: Arguments) -> Any:
    if not (path._written < args.count <= path._positional and settings.small):
        return _DECLINED
    for name in args.names:
        # A result that is sure to be a copy shares no memory.
        if name in path._refused and not (name == "copy" and args.option(name, None) is True):
            return _DECLINED
    is_method = False
    for position in range(args.total):
        shown = _shown(x := args.at(position), args, 0)
        if shown is _DECLINED and position == 0 and isinstance(x, UfuncEntry):
            # A ufunc is the owner of a method here. Anywhere else it is data, and must stay ours.
            shown = x.direct
        if shown is _DECLINED or not args.lend(shown):
            return _DECLINED
        is_method = is_method or (position == 0 < args.count and type(shown) is _ndarray)
    if not _is_small(path, args):
        return _DECLINED
    # The default device decides, unless the call certainly works on a karray array.
    is_ours = not path._makes_arrays and args.count > 0 and type(args.at(0)) is Array
    if not (is_ours or handles.default_device() is CPU):
        return _DECLINED
    if args.pending is not None:
        handles.finish(tuple(args.pending))
        args.take_back()
        return _answer(path, args)
    if path._written >= 0 and not _readied(args.at(path._written)):
        return _DECLINED
    out = args.option("out", None) if args.count < args.total else None
    if out is not None and not (type(out) is Array and _readied(out)):
        return _DECLINED
    numpys = path._method if is_method and path._method is not None else path._numpys
    try:
        result = args.lent_to(timing.in_numpy(numpys, _SMALL))
    except (Warning, FloatingPointError):
        # The program asked for these, and NumPy may have written before it raised them.
        raise
    except Exception:
        return _DECLINED
    is_new = native.references_to(result) == _HELD_ONCE and native.base_of(result) is None
    if is_new and native.has_plain_dtype(result):
        return handles.wrap(result)
    return _received(path, result, args)


class Product(Wrapper):
    """A function such as `dot`, whose calls try `routing.product` first."""

    def __init__(self, general: Any, numpys: Any) -> None:
        self.general, self._numpys = general, numpys

    def called(self, args: Arguments) -> Any:
        result = None
        if args.total == args.count == 2:
            result = routing.product(self._numpys, args.at(0), args.at(1))
        return args.passed_to(self.general) if result is None else result


native.forward_calls(ShortPath, binds=True)
native.forward_calls(FallbackPath, binds=True)
native.forward_calls(BuiltinPath)
native.forward_calls(Product, binds=True)
