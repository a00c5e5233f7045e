"""The call cache: one way from an operator, a function or a store to NumPy or to the graph.

A call's key is its function, its options and the forms of its operands. The cache holds an
`Action` for each. On a miss, the function's own `resolve` checks the call and returns the action.
What has none, errors included, is left to the general function.

For these calls, the choice between NumPy and a kernel is made here and nowhere else.
"""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from karray import caches, native
from karray.api.base import float_errors, handles
from karray.api.base.handles import NUMBERS
from karray.dispatch.fusion import evaluation, payoff
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import host, writes
from karray.dispatch.recording import folds, nodes
from karray.dispatch.recording.nodes import Recipe
from karray.launch.device import CPU
from karray.native import Handle
from karray.settings import settings

REALS = NUMBERS - {complex, np.complex64, np.complex128, np.float16}
"""The types in which exact operations give NumPy's bits."""

_ndarray, _dtype, _float64, _void = np.ndarray, np.dtype, np.float64, np.void
_PLAIN_OPTIONS = frozenset({type(None), bool, int, str, type})
# NumPy's functions differ in how they round a larger one to a float.
_LARGEST_INTEGER = 2**53
_LARGEST_FIXED_EXPONENT = 16.5


class Call:
    """A function of `arity` operands and then some options, which NumPy has as `numpys`.

    `resolve` takes the same, with views in place of arrays. `allows` takes the options alone.
    An `exact` function has NumPy's bits on real operands, so either may compute it at any size.
    """

    __slots__ = (
        "allows",
        "arity",
        "general",
        "has_exponent",
        "is_exact",
        "is_ufunc",
        "numpys",
        "resolve",
        "update",
    )

    def __init__(
        self,
        numpys: Any,
        arity: Any,
        resolve: Any = None,
        *,
        allows: Any = None,
        exact: Any = False,
        ufunc: Any = False,
        exponent: Any = False,
    ) -> None:
        self.numpys, self.arity, self.resolve, self.allows = numpys, arity, resolve, allows
        self.is_exact, self.is_ufunc, self.has_exponent = exact, ufunc, exponent
        # An operator also has an in-place form, and a general function for what has no action.
        self.update: Any = None
        self.general: Any = None


class Action:
    """Work on so many elements of `device`: a `recipe` to record, or without one a store.

    `kinds` has for each operand the type that a Python number takes there, or else None.
    `in_memory` is NumPy's function, if that is as exact and quicker on an operand in memory.
    An extreme of floats `has_ties`: it is exact, except in which of its zeros or NaNs it picks.
    """

    __slots__ = ("has_ties", "in_memory", "is_exact", "kinds", "may_raise", "recipe", "size")

    def __init__(
        self,
        recipe: Recipe | None,
        device: Any,
        size: Any,
        kinds: Any = (None,),
        *,
        exact: Any,
        may_raise: Any = True,
        in_memory: Any = None,
        has_ties: Any = False,
    ) -> None:
        self.recipe, self.kinds, self.in_memory = recipe, tuple(kinds), in_memory
        # Only the CPU has small arrays.
        self.size: float = size if device is CPU else inf
        self.is_exact, self.may_raise, self.has_ties = exact, may_raise, has_ties


_actions: caches.Table[Any, Any] = caches.Table(8192)
"""Nested dicts, with a level for the call and one for each operand. False stands for no action."""
_first_levels = _actions.entries


def shown(x: Any) -> Any:
    """What NumPy should get for an operand, if it can have that at once."""
    if (a := native.host_array_of(x)) is not None or type(x) is float:
        return x if a is None else a
    if isinstance(x, Handle):
        return handles.in_memory(x)
    kind = native.number_type(x)
    return x if kind is int or kind is _float64 or kind in NUMBERS else None


def _is_real(x: Any) -> bool:
    """Whether an operand that is at hand could be recorded, with NumPy's bits."""
    kind = native.number_type(shown(x))
    return type(x) is not _ndarray and (kind is _float64 or kind is float or kind in REALS)


def _suits_numpy(call: Call, size: float, x: Any, y: Any) -> bool:
    """For operands at hand, of which these are the last two."""
    if size < settings.small_when_hot and size < settings.small:
        return True
    if not (call.is_exact and payoff.is_medium(size) and _is_real(x) and _is_real(y)):
        return size < settings.small
    return payoff.is_numpys_turn(size)


def _stays_deferred(action: Action, operands: list[Any]) -> bool:
    """Whether small work is worth recording, because a loop repeats it and can fuse it."""
    if not action.is_exact or action.size < settings.small_when_hot:
        return False
    view: View
    for x in operands:
        if isinstance(x, View):
            view = x
            if not handles.is_minor(view.storage):
                return False
    return not payoff.is_numpys_turn(action.size)


def _options_key(call: Call, args: tuple[Any, ...], kwargs: Any) -> Any:
    """The first part of a key, or None if an option is not plain. `True` must differ from 1."""
    key: list[Any] = [call, *kwargs] if kwargs else [call]
    for option in (*args[call.arity :], *kwargs.values()) if kwargs else args[call.arity :]:
        kind = type(option)
        if kind is tuple:
            for axis in option:
                if type(axis) is not int:
                    return None
        elif kind not in _PLAIN_OPTIONS and not (
            isinstance(option, _dtype) and option.isbuiltin == 1
        ):
            return None
        key.append(kind)
        key.append(option)
    return tuple(key)


def _first_level(call: Call, args: tuple[Any, ...], kwargs: Any) -> Any:
    """The actions for a call with these options, or None if it may not have them."""
    key = call if len(args) == call.arity and not kwargs else _options_key(call, args, kwargs)
    level = _first_levels.get(key)
    if level is None and key is not None:
        try:
            is_allowed = key is call or (
                call.allows is not None and call.allows(*args[call.arity :], **(kwargs or {}))
            )
        except (TypeError, ValueError):
            is_allowed = False
        level = _actions.keep(key, {} if is_allowed else False)
    return None if level is False else level


def _exponent_form(exponent: Any) -> Any:
    """Small whole and half exponents are compiled in, also those that only round to one."""
    if native.number_type(exponent) in REALS:
        value = float(exponent)
        if not abs(value) < _LARGEST_FIXED_EXPONENT or 0.01 < value % 0.5 < 0.49:
            return type(exponent)
    return type(exponent), exponent


def _operands(call: Call, args: tuple[Any, ...]) -> list[Any] | None:
    """Views and numbers."""
    operands = list(args) if len(args) == call.arity else list(args[: call.arity])
    for position in range(call.arity):
        x = args[position]
        if handles.is_array(x):
            operands[position] = handles.view_of(x)
        elif handles.is_scalar(x):
            number = handles.in_memory(x)
            operands[position] = handles.view_of(x) if number is None else number
        elif type(x) is int:
            if abs(x) > _LARGEST_INTEGER:
                return None
        elif not (type(x) is float or isinstance(x, View) or type(x) in NUMBERS):
            return None
    return operands


def _action(
    call: Call, level: dict[Any, Any], operands: list[Any], args: tuple[Any, ...], kwargs: Any
) -> Action | None:
    view: View
    form: Any
    found: Any
    last = len(operands) - 1
    for position in range(last + 1):
        x = operands[position]
        if isinstance(x, View):
            view = x
            form = view.classify() if view.form is None else view.form
        else:
            form = _exponent_form(x) if position == last and call.has_exponent else type(x)
        found = level.get(form)
        if found is None:
            found = {}
            if position == last:
                found = call.resolve(*operands, *args[call.arity :], **(kwargs or {})) or False
            _actions.grow()
            level[form] = found
        if position < last:
            level = found
    return None if found is False else found


def _converted(action: Action, operands: list[Any]) -> bool:
    """Give Python's numbers their types. False if the work cannot be recorded."""
    if action.may_raise and not float_errors.is_quiet():
        return False
    try:
        for position in range(len(action.kinds)):
            if (kind := action.kinds[position]) is not None:
                operands[position] = native.number_as(kind, operands[position])
    except OverflowError:
        return False
    return True


def _at_hand(call: Call, args: tuple[Any, ...], computes: bool) -> list[Any] | None:
    """The arguments as NumPy should get them. It `computes` minor work, or else gives up on it."""
    given, has_ours = list(args), False
    for position in range(call.arity):
        x = args[position]
        if (a := native.host_array_of(x)) is not None or isinstance(x, Handle):
            has_ours = True
            if a is None:
                a = handles.resident(x) if computes else handles.in_memory(x)
            if a is None or native.number_type(a) is _void:
                return None
            given[position] = a
        elif shown(x) is None:
            return None
    if has_ours:
        return given
    # The default device has a say, unless the result is NumPy's scalar.
    are_numbers = not (native.rank_of(given[0]) or native.rank_of(given[-1]))
    return given if call.is_ufunc and are_numbers and not settings.array_scalars else None


def _fetched(call: Call, args: tuple[Any, ...], operands: list[Any]) -> list[Any]:
    """As `_at_hand`, for operands on the CPU, whatever is pending for them."""
    if call.arity > 1:
        folds.evaluate_together([x for x in operands if isinstance(x, View)])
    return [handles.host_of(x) if isinstance(x, Handle) else x for x in args]


def _answer(result: Any, x: Any, y: Any) -> Any:
    """Code that follows the array API standard must get a `Scalar` back for one that it gives."""
    is_array = type(result) is _ndarray
    return handles.answer(result, not is_array and (handles.is_scalar(x) or handles.is_scalar(y)))


def _by_numpy(call: Call, given: list[Any], args: tuple[Any, ...], kwargs: Any) -> Any:
    if kwargs:
        result = call.numpys(*given, **kwargs)
    else:
        result = call.numpys(given[0]) if len(given) == 1 else call.numpys(*given)
    return _answer(result, args[0], args[-1])


def _handed(view: View) -> Any:
    """A recorded result as the caller gets it."""
    if view.shape:
        return handles.from_view(nodes.release(view))
    if view.storage.device is CPU and not settings.array_scalars:
        evaluation.evaluate_one(view.storage)
        return host.number(view)
    scalar = handles.deferred_scalar(nodes.release(view))
    return scalar if settings.array_scalars else handles.host_of(scalar)


def _untied(recipe: Recipe, operands: list[Any]) -> Any:
    """An extreme, if it is a number to look at now and no other bits compare equal to it."""
    if recipe.shape or settings.array_scalars:
        return None
    number = _handed(recipe.record(operands[:]))
    return number if abs(float(number)) > 0 else None


def _through_graph(call: Call, args: tuple[Any, ...], kwargs: Any) -> Any:
    operands = None if call.resolve is None else _operands(call, args)
    action: Action | None = None
    if operands is not None:
        action = _action(call, _first_level(call, args, kwargs), operands, args, kwargs)
    if action is None or operands is None:
        given = _at_hand(call, args, True)
        is_small = given is not None and native.broadcast_size(given) < settings.small
        return _by_numpy(call, given, args, kwargs) if is_small else None  # type: ignore[arg-type]
    recipe: Recipe = action.recipe  # type: ignore[assignment]
    if action.size < settings.small:
        waits = _stays_deferred(action, operands)
        waits = waits or (call.is_ufunc and folds.awaits_rows(recipe.shape, operands))
        if waits and action.has_ties and (number := _untied(recipe, operands)) is not None:
            return number
        if action.has_ties or not (waits and _converted(action, operands)):
            return _by_numpy(call, _fetched(call, args, operands), args, kwargs)
    elif action.in_memory is not None and settings.small and shown(args[0]) is not None:
        return handles.answer(action.in_memory(shown(args[0])))
    elif not _converted(action, operands):
        return None
    return _handed(recipe.record(operands))


def applied(call: Call, x: Any, y: Any) -> Any:
    """As `served`, for one or two operands and no options. One of them is ours, and `y` is last."""
    a = shown(x)
    b = a if call.arity == 1 or a is None else shown(y)
    if b is None or not _suits_numpy(call, native.joint_size(a, b), x, y):
        return _through_graph(call, (x,) if call.arity == 1 else (x, y), None)
    if call.arity == 1:
        return _answer(call.numpys(a), x, y)
    if type(a) is complex and type(b) is not _ndarray:
        # Python's complex would take a float64 for a float, and answer itself.
        return None
    if type(a) is not type(b) and call.is_exact and not call.has_exponent:
        a, b = native.quickest_form(a, b), native.quickest_form(b, a)
    return _answer(call.numpys(a, b), x, y)


def served(call: Call, args: tuple[Any, ...], kwargs: Any) -> Any:
    """The call's result, or None if the general function must take it."""
    if len(args) < call.arity or not (call.is_ufunc or call.arity > 1 or handles.is_array(args[0])):
        return None
    if len(args) > call.arity or kwargs:
        if _first_level(call, args, kwargs) is None:
            return None
    elif call.arity <= 2 and (handles.is_array(args[0]) or handles.is_array(args[-1])):
        return applied(call, args[0], args[-1])
    if (given := _at_hand(call, args, False)) is not None:
        size, last = native.broadcast_size(given), call.arity - 1
        if _suits_numpy(call, size, args[max(last - 1, 0)], args[last]):
            return _by_numpy(call, given, args, kwargs)
    return _through_graph(call, args, kwargs)


def recorded(call: Call, args: tuple[Any, ...], kwargs: Any = None) -> View | None:
    """The pending result, however small it is; or None if the call has no action."""
    level, operands = _first_level(call, args, kwargs), _operands(call, args)
    if level is None or operands is None:
        return None
    action: Action | None = _action(call, level, operands, args, kwargs)
    if action is None or action.recipe is None or not _converted(action, operands):
        return None
    return action.recipe.record(operands)


def _update(call: Call, a: Any, b: Any, out: Handle) -> None:
    """For an `out` in memory."""
    handles.before_numpy_writes(out)
    if call.update is not None:
        call.update(a, b if call.has_exponent else native.quickest_form(b, a))
    elif call.arity == 1:
        call.numpys(a, out=out.host_array)
    else:
        call.numpys(a, b, out=out.host_array)


def updated(call: Call, x: Any, y: Any, out: Handle) -> bool:
    """Put a ufunc's result in `out`. False if the general function must do that."""
    # NumPy would find a negative exponent in an array only after writing the powers before it.
    is_safe = not call.has_exponent or type(y) in NUMBERS
    memory, a, b = shown(out), shown(x), shown(y)
    if is_safe and memory is not None and a is not None and b is not None:
        # With nothing to fuse, a launch gains nothing on a medium array either.
        size = native.size_of(memory)
        if size < settings.small or (
            call.is_exact and payoff.is_medium(size) and _is_real(x) and _is_real(y)
        ):
            _update(call, a, b, out)
            return True
    args = (x,) if call.arity == 1 else (x, y)
    operands, target = _operands(call, args), handles.view_of(out)
    if operands is None:
        return False
    action: Action | None = _action(call, _first_level(call, args, None), operands, args, None)
    recipe: Recipe | None = None if action is None else action.recipe
    if action is None or recipe is None or not target.writable:
        return False
    if recipe.device is not target.storage.device or recipe.shape != target.shape:
        return False
    fits = recipe.dtype is target.dtype or recipe.dtype == target.dtype
    if action.size < settings.small:
        fits = fits and handles.is_minor(target.storage) and _stays_deferred(action, operands)
    if fits and _converted(action, operands):
        writes.store(target, recipe.record(operands), None, True)
        return True
    if action.size < settings.small and is_safe:
        handles.whole_host(out)
        given = _fetched(call, args, operands)
        _update(call, given[0], given[-1], out)
        return True
    return False


def numpy_assigns(memory: Any, part: Any) -> bool:
    """Whether NumPy gets the store of a value at hand to a part of an array in memory."""
    size = native.size_of(part)
    is_plain = native.number_type(memory) is not _void
    return size < settings.small or (is_plain and payoff.is_medium(size))


def assigned(call: Call, target: View, value: Any) -> bool:
    """Store a value through the graph. False if that is for NumPy or the general function."""
    args = target, value
    operands = _operands(call, args)
    if operands is None or not target.writable:
        return False
    action: Action | None = _action(call, _first_level(call, args, None), operands, args, None)
    if action is None or (action.size < settings.small and not _stays_deferred(action, operands)):
        return False
    if not _converted(action, operands):
        return False
    writes.store(target, operands[1], None, False)
    return True


def entry(call: Call, general: Callable[..., Any]) -> Callable[..., Any]:
    """`general`, behind the cache."""

    def function(*args: Any, **kwargs: Any) -> Any:
        if call.is_ufunc and len(args) + len(kwargs) == call.arity + 1 and len(kwargs) < 2:
            out: Any = kwargs.get("out") if kwargs else args[-1]
            if handles.is_array(out) and updated(call, args[0], args[call.arity - 1], out):
                return out
        elif (result := served(call, args, kwargs)) is not None:
            return result
        return general(*args, **kwargs)

    return function
