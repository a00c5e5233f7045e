"""The call cache, which remembers how to handle a call that is like an earlier one.

A call's key is a `Call`, which is its function with its options, and the forms of its operands. The
cache holds an `Action` for each key. On a miss, the function's own `resolve` checks the call and
returns the action. A call that has no action, such as one that raises, goes to the general Python
function.
"""

from math import inf
from typing import Any

import numpy as np

from karray import caches, native
from karray.api.base import float_errors, handles
from karray.api.base.handles import NUMBERS
from karray.dispatch.graph.storage import View
from karray.dispatch.recording.nodes import Recipe
from karray.launch.device import CPU
from karray.native import Arguments, InnerLoops

REALS = NUMBERS - {complex, np.complex64, np.complex128, np.float16}
"""The types in which most exact operations give NumPy's bits."""

_dtype, _int64 = np.dtype, np.int64
# Keys for the bools, which would otherwise equal 0 and 1.
_FALSE, _TRUE, _NOT_PLAIN = object(), object(), object()
# NumPy's functions differ in how they round a larger integer to a float.
_LARGEST_INTEGER = 2**53
_LARGEST_FIXED_EXPONENT = 16.5
_exact_types: dict[str, frozenset[type]] = {}


class Call:
    """Describes a cached function that takes `arity` operands followed by options.

    `numpys` is NumPy's version of it. `resolve` takes the same arguments, with views in place of
    arrays, and returns an `Action`. `allows` takes only the options, and says whether they can be
    cached. Only a function of one operand has it. An `exact` function gives NumPy's bits on
    `types`, so either library may compute it at any size.

    `with_options` gives the `Call` that has its `options` bound. The last of them have `names`.
    """

    __slots__ = (
        "allows",
        "arity",
        "constant_types",
        "exact_types",
        "general",
        "has_exponent",
        "is_exact",
        "is_ufunc",
        "loops",
        "names",
        "numpys",
        "options",
        "reduced_types",
        "resolve",
        "sums",
        "update",
        "variant_table",
        "variants",
    )

    def __init__(
        self,
        numpys: Any,
        arity: Any,
        resolve: Any = None,
        *,
        allows: Any = None,
        exact: Any = False,
        types: Any = REALS,
        ufunc: Any = False,
        exponent: Any = False,
    ) -> None:
        self.numpys, self.arity, self.resolve, self.allows = numpys, arity, resolve, allows
        self.is_exact, self.is_ufunc, self.has_exponent = exact, ufunc, exponent
        self.exact_types = types if exact else frozenset()
        # For arrays of these types NumPy fills in a constant result, without reading them.
        self.constant_types: frozenset[type] = frozenset()
        # An operator also has an in-place form, and a general function for calls with no action.
        self.update: Any = None
        self.general: Any = None
        # A quicker way to the same results as `numpys`, for a ufunc or its whole reduction.
        self.loops: InnerLoops | None = None
        self.reduced_types: frozenset[type] = frozenset()
        self.sums = False
        self.options: tuple[Any, ...] = ()
        self.names: tuple[str, ...] = ()
        # Nested dicts, with a level for each option and one for the names. False is a refusal.
        self.variant_table: Any = None if allows is None else caches.Table(1024)
        self.variants: Any = getattr(self.variant_table, "entries", None)


def _option_key(option: Any) -> Any:
    """A key that only equal options of one type share, or `_NOT_PLAIN`."""
    kind = type(option)
    if kind is int or kind is type or kind is str or option is None:
        return option
    if kind is bool:
        return _TRUE if option else _FALSE
    if kind is tuple:
        for axis in option:
            if type(axis) is not int:
                return _NOT_PLAIN
    elif kind is not _int64:
        return kind if issubclass(kind, _dtype) and option.isbuiltin == 1 else _NOT_PLAIN
    return kind, option


def _variant(call: Call, args: Arguments) -> Any:
    positional, named = args.positional()[1:], args.named() or {}
    try:
        if not call.allows(*positional, **named):
            return False
    except (TypeError, ValueError):
        return False
    made = Call(call.numpys, 1, call.resolve, exact=call.is_exact, types=call.exact_types)
    made.options, made.names = (*positional, *named.values()), args.names
    return made


def with_options(call: Call, args: Arguments) -> Call | None:
    """The `Call` for the arguments after the first, or None if they cannot be cached."""
    if call.variants is None or not args.count:
        return None
    level: dict[Any, Any] = call.variants
    for position in range(1, args.total):
        if (key := _option_key(args.at(position))) is _NOT_PLAIN:
            return None
        if (below := level.get(key)) is None:
            call.variant_table.grow()
            below = level[key] = {}
        level = below
    if (found := level.get(args.names)) is None:
        found = level[args.names] = _variant(call, args)
    return None if found is False else found


def exact_types(kinds: str) -> frozenset[type]:
    """The types of operands that promote only to dtypes of these kinds, apart from float16."""
    if kinds not in _exact_types:
        # A 64-bit unsigned integer and a signed integer promote to a float.
        codes = "e" if "f" in kinds else "eLQ"
        dtypes = {kind: np.dtype(kind) for kind in NUMBERS}
        fitting = [t for t, d in dtypes.items() if d.kind in kinds and d.char not in codes]
        _exact_types[kinds] = frozenset(fitting)
    return _exact_types[kinds]


def of_ufunc(numpys: Any, arity: Any, operation: Any, resolve: Any = None) -> Call:
    """The `Call` of a ufunc or operator that computes a row of the operation table."""
    exact, exponent = bool(operation.exact), operation.name == "power"
    types = exact_types(operation.exact)
    call = Call(numpys, arity, resolve, exact=exact, types=types, ufunc=True, exponent=exponent)
    # NumPy's `**` turns some powers into other ufuncs, and an integer power's loop can raise.
    call.loops = None if exponent else InnerLoops(operation.ufunc)
    if operation.name in ("isnan", "isinf", "isfinite"):
        call.constant_types = frozenset(t for t in NUMBERS if np.dtype(t).kind in "biu")
    return call


class Action:
    """How to run a cached call on `size` elements: record `recipe`, or store if there is none.

    `kinds` gives, for each operand, the type to convert a Python number to, or None.

    `in_memory` is a NumPy function that is as exact, and quicker on an operand already in memory.
    It may decline by returning None.

    `has_ties` marks a `max` or `min` of floats, which is exact except in which zero or NaN it
    picks.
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


def _exponent_form(exponent: Any) -> Any:
    """An exponent's key. It includes the value if that is, or may round to, a compiled-in one.

    Small whole and half exponents are compiled in.
    """
    if native.number_type(exponent) in REALS:
        value = float(exponent)
        if not abs(value) < _LARGEST_FIXED_EXPONENT or 0.01 < value % 0.5 < 0.49:
            return type(exponent)
    return type(exponent), exponent


def operands_of(call: Call, args: tuple[Any, ...]) -> list[Any] | None:
    """A call's operands as views and numbers, or None if one of them is neither."""
    operands: list[Any] = [None] * call.arity
    for position in range(call.arity):
        x = args[position]
        if handles.is_array(x):
            x = handles.view_of(x)
        elif handles.is_scalar(x):
            number = handles.in_memory(x)
            x = handles.view_of(x) if number is None else number
        elif type(x) is int:
            if abs(x) > _LARGEST_INTEGER:
                return None
        elif not (type(x) is float or isinstance(x, View) or type(x) in NUMBERS):
            return None
        operands[position] = x
    return operands


def _resolved(call: Call, operands: list[Any]) -> Any:
    if call.options:
        return native.call_with(call.resolve, operands[0], call.options, call.names)
    return call.resolve(*operands)


def action_for(call: Call, operands: list[Any]) -> Action | None:
    level: dict[Any, Any] | None = _first_levels.get(call)
    if level is None:
        level = _actions.keep(call, {})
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
                found = _resolved(call, operands) or False
            _actions.grow()
            level[form] = found
        if position < last:
            level = found
    return None if found is False else found


def convert_numbers(action: Action, operands: list[Any]) -> bool:
    """Convert Python numbers in `operands` in place.

    Returns False if the call cannot be recorded.
    """
    if action.may_raise and not float_errors.is_quiet():
        return False
    try:
        for position in range(len(action.kinds)):
            if (kind := action.kinds[position]) is not None:
                operands[position] = native.number_as(kind, operands[position])
    except OverflowError:
        return False
    return True
