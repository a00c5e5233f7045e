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
_NUMPYS = np.generic, np.ndarray
_NUMPY_NUMBERS = NUMBERS - PYTHON_NUMBERS
_PLAIN = NUMBERS | {type(None), type(...), str, type, slice, np.ufunc, *map(type, DTYPES)}
# A longer list that starts with a number is data. NumPy can still convert any array in it.
_LONGEST_SEARCHED = 16
_DECLINED = object()


def elements(x: Any) -> Any:
    """How many an argument has, for a measure of work. Lists are taken not to be ragged."""
    kind = type(x)
    if kind is _ndarray or kind is Array:
        return x.size
    return len(x) and len(x) * elements(x[0]) if kind is list or kind is tuple else 1


class _Survey:
    """What is known of a call's arrays."""

    __slots__ = ("arrays", "has_pending", "largest")

    arrays: list[Any]
    largest: float
    has_pending: bool


def _is_data(items: Any) -> bool:
    if len(items) <= _LONGEST_SEARCHED:
        return False
    first = items[0]
    if (type(first) is list or type(first) is tuple) and first:
        first = first[0]
    return type(first) in NUMBERS


def _shown(x: Any, survey: _Survey) -> Any:
    """An argument as NumPy should get it, if it can. A pending array on the CPU stays ours."""
    kind = type(x)
    if kind is Array or (kind is Scalar and settings.array_scalars):
        survey.arrays.append(x)
        if (a := handles.resident(x)) is not None:
            survey.largest = max(survey.largest, native.size_of(a))
            # A result with structures is declined, which is too late if it took long.
            return (
                a if native.size_of(a) < settings.small or native.has_plain_dtype(a) else _DECLINED
            )
        survey.has_pending = True
        return x if handles.view_of(x).storage.device is CPU else _DECLINED
    if kind is int or kind is float or kind in _PLAIN:
        return x
    if kind is tuple or kind is list:
        if not _is_data(x):
            return _lent(x, survey)
        survey.largest = max(survey.largest, len(x))
        return x
    if kind is _ndarray and native.has_plain_dtype(x):
        survey.arrays.append(x)
        survey.largest = max(survey.largest, native.size_of(x))
        return x
    return _DECLINED


def _lent(items: Any, survey: _Survey) -> Any:
    """As `_shown`, for each item of a list or tuple."""
    lent = items
    for position in range(len(items)):
        x = items[position]
        if (shown := _shown(x, survey)) is x:
            continue
        if shown is _DECLINED:
            return shown
        if type(items) is tuple:
            lent = native.replaced(lent, position, shown, lent is not items)
        else:
            lent = list(items) if lent is items else lent
            lent[position] = shown
    return lent


def _lent_options(options: dict[str, Any], refused: Any, survey: _Survey) -> Any:
    lent = options
    for name, x in options.items():
        if name in refused or (shown := _shown(x, survey)) is _DECLINED:
            return _DECLINED
        if shown is not x:
            lent = {**lent, name: shown}
    return lent


def _received_each(results: Any, arrays: list[Any]) -> Any:
    items = []
    for result in results:
        if (item := _received(result, arrays)) is _DECLINED:
            return item
        items.append(item)
    kind = type(results)
    return tuple(items) if kind is tuple else getattr(results, "_make", kind)(items)


def _received(result: Any, arrays: list[Any]) -> Any:
    """What NumPy returned, as karray's."""
    kind = type(result)
    if kind is not _ndarray:
        if result is None or kind is int:
            return result
        if kind in _NUMPY_NUMBERS:
            return handles.answer(result)
        if isinstance(result, (tuple, list)):
            return _received_each(result, arrays)
        return _DECLINED if isinstance(result, _NUMPYS) else result
    if not native.has_plain_dtype(result):
        return _DECLINED
    # NumPy gives a view the base of the array that it was made from, if that has one.
    base, root = result.base, None
    for x in arrays:
        a = x if type(x) is _ndarray else native.host_array_of(x)
        if result is a:
            return _DECLINED if a is x else x
        if base is not None and (base is a or base is a.base):
            if a is x or not (root is None or root is handles.root_of(x)):
                return _DECLINED
            root = handles.root_of(x)
    if root is None and base is not None and (type(base) is not _ndarray or base.base is not None):
        return _DECLINED
    return handles.wrap(result, root)


class ShortPath:
    """Gives `numpys` the small calls that have up to so many `positional` arguments.

    `work` takes the call's arguments, and says how many elements NumPy would read or make.
    `is_bounded` means that small arrays make for small work, so that `work` need not be asked.
    A function that only moves elements may have so many `times` the work.

    As a rule the arrays must be at hand. With `computes`, small work is NumPy's whatever is
    pending, so that results repeat. `work` may then look only at shapes, dtypes and plain options.

    A `method` is NumPy's quicker way where the first argument is an array.
    `written` is the position of an argument that the function writes to, and it may `take_out` by
    name. A function that `makes_arrays` puts them on the default device, whatever it is given.
    """

    __slots__ = (
        "computes",
        "is_bounded",
        "makes_arrays",
        "method",
        "numpys",
        "positional",
        "refused",
        "times",
        "work",
        "written",
    )

    def __init__(
        self,
        numpys: Any,
        positional: Any,
        work: Any = None,
        *,
        is_bounded: Any = True,
        times: Any = 1,
        computes: Any = False,
        method: Any = None,
        written: Any = -1,
        takes_out: Any = False,
        makes_arrays: Any = False,
    ) -> None:
        self.numpys, self.positional, self.work = numpys, positional, work
        self.is_bounded, self.times, self.computes = is_bounded, times, computes
        self.method, self.written, self.makes_arrays = method, written, makes_arrays
        self.refused = NOT_FOR_NUMPY - {"out"} if takes_out else NOT_FOR_NUMPY

    def before(self, general: Any) -> _Function:
        """`general`, behind this path."""

        def call(*args: Any, **kwargs: Any) -> Any:
            result = _answer(self, args, kwargs)
            return general(*args, **kwargs) if result is _DECLINED else result

        return call


def _called(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return function(*args, **options) if options else function(*args)


def _is_small(path: ShortPath, survey: _Survey, given: Any, options: Any) -> bool:
    limit = float(settings.small)
    if not survey.has_pending:
        limit *= path.times
        if path.is_bounded and survey.largest < limit:
            return True
    elif not path.computes:
        return False
    try:
        return path.work is not None and float(_called(path.work, given, options)) < limit
    except Exception:
        return False


def _readied(target: Any) -> bool:
    """Whether NumPy can write to an argument now. `ufunc.at` would ignore that it is read-only."""
    if type(target) is not Array:
        return native.is_writable(target)
    if not native.is_writable(native.host_array_of(target)):
        return False
    handles.before_numpy_writes(target)
    return True


def _answer(path: ShortPath, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not (path.written < len(args) <= path.positional and settings.small):
        return _DECLINED
    survey: _Survey = _Survey.__new__(_Survey)
    survey.arrays, survey.largest, survey.has_pending = [], 0, False
    given = _lent(args, survey)
    options = _lent_options(kwargs, path.refused, survey) if kwargs else kwargs
    if given is _DECLINED or options is _DECLINED or not _is_small(path, survey, given, options):
        return _DECLINED
    # The default device has a say, unless the call is certainly about an array of ours.
    if (path.makes_arrays or not args or type(args[0]) is not Array) and resolve(None) is not CPU:
        return _DECLINED
    if survey.has_pending:
        handles.finish(tuple(survey.arrays))
        return _answer(path, args, kwargs)
    if path.written >= 0 and not _readied(args[path.written]):
        return _DECLINED
    out = kwargs.get("out") if kwargs else None
    if out is not None and not (type(out) is Array and _readied(out)):
        return _DECLINED
    is_method = path.method is not None and len(given) > 0 and type(given[0]) is _ndarray
    try:
        result = _called(
            timing.in_numpy(path.method if is_method else path.numpys, _SMALL), given, options
        )
    except (Warning, FloatingPointError):
        # The program asked for these, and NumPy may have written before it raised them.
        raise
    except Exception:
        return _DECLINED
    return _received(result, survey.arrays)


def for_product(general: _Function, numpys: _Function) -> _Function:
    """`general`, but NumPy gets small products, and those of a vector, with no tiles to reuse."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 2 and not kwargs:
            x, y = args
            if type(x) is Array and type(y) is Array and core.numpy_multiplies(x, y):
                return handles.answer(timing.in_numpy(numpys)(x.host_array, y.host_array))
        return general(*args, **kwargs)

    return call
