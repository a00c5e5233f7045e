"""The short path of functions: NumPy answers a call whole if its work is small.

Whatever it does not know, and any error, is left to the general function.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray import native
from karray.api.base import core, handles
from karray.api.base.arrays import DTYPES, NUMBERS, PYTHON_NUMBERS, Array, Scalar
from karray.launch import timing
from karray.launch.device import CPU, resolve
from karray.settings import settings

_Function: TypeAlias = Callable[..., Any]

NOT_FOR_NUMPY = frozenset({"out", "overwrite_input", "copy", "device", "like"})
"""Parameters that write, share memory or name a device."""

_ndarray, _SMALL = np.ndarray, timing.SMALL
_SEQUENCES, _NUMPYS = (tuple, list), (np.generic, np.ndarray)
_NUMPY_NUMBERS = NUMBERS - PYTHON_NUMBERS
_PLAIN = NUMBERS | {type(None), str, type, slice, np.ufunc, *map(type, DTYPES)}
# A longer list that starts with a number is data. NumPy can still convert any array in it.
_LONGEST_SEARCHED = 16
_DECLINED = object()


class _Declined(Exception):
    pass


def elements(x: Any) -> Any:
    """How many an argument has, for a measure of work. Lists are taken not to be ragged."""
    kind = type(x)
    if kind is _ndarray or kind is Array:
        return x.size
    return len(x) and len(x) * elements(x[0]) if kind is list or kind is tuple else 1


class _Survey:
    """What is known of a call's arrays."""

    __slots__ = ("arrays", "has_pending", "largest")

    def __init__(self) -> None:
        self.arrays: list[Any] = []
        self.largest, self.has_pending = 0.0, False


def _lent(items: Any, survey: _Survey) -> list[Any] | None:
    """The items as NumPy should get them, if it can. A pending array on the CPU stays ours."""
    shown = []
    for x in items:
        kind = type(x)
        if kind is Array:
            survey.arrays.append(x)
            if (a := handles.resident(x)) is not None:
                x = a
                survey.largest = max(survey.largest, native.size_of(a))
            elif handles.view_of(x).storage.device is CPU:
                survey.has_pending = True
            else:
                return None
        elif kind in _PLAIN:
            pass
        elif kind is Scalar:
            if (x := x.host_array) is None or not settings.array_scalars:
                return None
        elif kind is tuple or kind is list:
            if len(x) <= _LONGEST_SEARCHED or type(x[0]) not in NUMBERS:
                if (inner := _lent(x, survey)) is None:
                    return None
                x = inner if kind is list else tuple(inner)
            else:
                survey.largest = max(survey.largest, len(x))
        elif kind is _ndarray and x.dtype in DTYPES:
            survey.arrays.append(x)
            survey.largest = max(survey.largest, native.size_of(x))
        else:
            return None
        shown.append(x)
    return shown


def _lent_options(options: dict[str, Any], survey: _Survey) -> dict[str, Any] | None:
    if not NOT_FOR_NUMPY.isdisjoint(options):
        return None
    for value in options.values():
        if type(value) not in _PLAIN:
            shown = _lent(options.values(), survey)
            return None if shown is None else dict(zip(options, shown, strict=True))
    return options


def _received(result: Any, arrays: list[Any]) -> Any:
    """What NumPy returned, as karray's."""
    kind = type(result)
    if kind is not _ndarray:
        if kind in _NUMPY_NUMBERS:
            return handles.answer(result)
        if isinstance(result, _SEQUENCES):
            return getattr(result, "_make", kind)([_received(item, arrays) for item in result])
        if isinstance(result, _NUMPYS):
            raise _Declined
        return result
    if result.dtype not in DTYPES:
        raise _Declined
    # NumPy gives a view the base of the array that it was made from, if that has one.
    base = result.base
    for x in arrays:
        a = x if type(x) is _ndarray else x.host_array
        if result is a or (base is not None and (base is a or base is a.base)):
            if result is a is not x:
                return x
            if a is x or len(arrays) > 1:
                raise _Declined
            return handles.wrap(result, handles.root_of(x))
    if base is not None and (type(base) is not _ndarray or base.base is not None):
        raise _Declined
    return handles.wrap(result)


class ShortPath:
    """Gives `numpys` the small calls that have up to so many `positional` arguments.

    `work` takes the call's arguments and says how many elements NumPy would read or make. It may
    look only at their shapes, dtypes and plain options, as an array may be pending. Small work is
    NumPy's whatever is pending, so that results repeat.

    If the function `is_bounded`, it returns not much more than it is given, and small arrays mean
    small work. A function that only moves elements may have so many `times` the work, as long as
    its arrays are at hand.
    """

    __slots__ = ("is_bounded", "numpys", "positional", "times", "work", "writes_first")

    def __init__(
        self,
        numpys: _Function,
        positional: Any,
        work: Any = None,
        *,
        is_bounded: Any = True,
        writes_first: Any = False,
        times: Any = 1,
    ) -> None:
        self.numpys, self.positional, self.work = numpys, positional, work
        self.is_bounded, self.writes_first, self.times = is_bounded, writes_first, times

    def before(self, general: _Function) -> _Function:
        """`general`, behind this path."""

        def call(*args: Any, **kwargs: Any) -> Any:
            result = _answer(self, args, kwargs)
            return general(*args, **kwargs) if result is _DECLINED else result

        return call


def _is_small(path: ShortPath, survey: _Survey, given: tuple[Any, ...], options: Any) -> bool:
    limit = settings.small * (1.0 if survey.has_pending else path.times)
    if path.is_bounded and survey.largest < limit and not survey.has_pending:
        return True
    try:
        return path.work is not None and bool(path.work(*given, **options) < limit)
    except Exception:
        return False


def _answer(path: ShortPath, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if len(args) > path.positional or not settings.small:
        return _DECLINED
    survey = _Survey()
    shown = _lent(args, survey)
    options = _lent_options(kwargs, survey) if kwargs else kwargs
    if shown is None or options is None:
        return _DECLINED
    # The default device has a say, unless the call is certainly about an array of ours.
    if not ((path.is_bounded and args and type(args[0]) is Array) or resolve(None) is CPU):
        return _DECLINED
    given = tuple(shown)
    if not _is_small(path, survey, given, options):
        return _DECLINED
    if survey.has_pending:
        handles.finish(tuple(survey.arrays))
        return _answer(path, args, kwargs)
    if path.writes_first:
        if not args or not (type(args[0]) is Array or type(args[0]) is _ndarray):
            return _DECLINED
        if type(args[0]) is Array:
            handles.before_numpy_writes(args[0])
    try:
        return _received(timing.in_numpy(path.numpys, _SMALL)(*given, **options), survey.arrays)
    except (Warning, FloatingPointError):
        # The program asked for these, and NumPy may have written before it raised them.
        raise
    except Exception:
        return _DECLINED


def for_product(general: _Function, numpys: _Function) -> _Function:
    """`general`, but NumPy gets small products, and those of a vector, with no tiles to reuse."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 2 and not kwargs:
            x, y = args
            if type(x) is Array and type(y) is Array and core.numpy_multiplies(x, y):
                return handles.answer(timing.in_numpy(numpys)(x.host_array, y.host_array))
        return general(*args, **kwargs)

    return call
