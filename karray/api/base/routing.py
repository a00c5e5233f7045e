"""Routes every operator, cached function and store either to NumPy or into the graph.

For a call that has an action, the choice between NumPy and a kernel is made here and nowhere else.
An operand is "at hand" if it is a number or an array in the CPU's memory, so that NumPy can use it
at once.
"""

from typing import Any

import numpy as np

from karray import native
from karray.api.base import call_cache, handles, list_operands
from karray.api.base.call_cache import Action, Call
from karray.api.base.handles import NUMBERS
from karray.dispatch.fusion import evaluation, payoff
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import host, writes
from karray.dispatch.recording import folds, nodes
from karray.dispatch.recording.nodes import Recipe
from karray.launch import timing
from karray.launch.device import CPU
from karray.launch.events import active
from karray.launch.timing import stopwatches
from karray.native import Handle, InnerLoops
from karray.settings import TIMES_COPIED, settings

_ndarray, _bool, _float64, _void = np.ndarray, np.bool, np.float64, np.void
_SMALL = timing.SMALL
_dot, _MATMUL = np.ndarray.dot, native.InnerLoops(np.matmul)
_foreign_loops: dict[Any, InnerLoops] = {}


def _by_inner_loop(call: Call, loops: InnerLoops, a: Any, b: Any, out: Any) -> Any:
    """What `_computed` returns, or None if NumPy must make the call."""
    kind = native.number_type(a)
    if not call.is_ufunc:
        return loops.reduce(a, call.sums) if kind in call.reduced_types else None
    if call.has_exponent and kind is _bool:
        # The loops of `a ** 2` are those of `square`, which NumPy does not use for bools.
        return None
    if out is not None:
        # The loop then gets other strides than NumPy's, on which only exact results do not depend.
        exact = call.exact_types
        if not (kind in exact and native.number_type(b) in exact):
            return None
    return loops.apply(a, b, out)


def _computed(call: Call, a: Any, b: Any, out: Any) -> Any:
    """NumPy's result for one or two operands. An operator's `out` is its first operand."""
    numpys = call.numpys if out is None or call.update is None else call.update
    timed = timing.in_numpy(numpys, _SMALL)
    if call.loops is not None and timed is numpys:
        result = _by_inner_loop(call, call.loops, a, b, out)
        if result is not None:
            return result
    if call.options:
        return native.call_with(timed, a, call.options, call.names)
    if call.arity == 1:
        return timed(a) if out is None else timed(a, out=out)
    if type(a) is not type(b) and call.is_exact and not call.has_exponent:
        a, b = native.quickest_form(a, b), native.quickest_form(b, a)
    return timed(a, b) if out is None or call.update is not None else timed(a, b, out=out)


def shown(x: Any) -> Any:
    """An operand as NumPy should get it, or None if it is not at hand."""
    if isinstance(x, Handle):
        handle: Handle = x
        return handles.in_memory(x) if handle.host_array is None else handle.host_array
    if type(x) is float:
        return x
    kind = native.number_type(x)
    return x if kind is int or kind is _float64 or kind in NUMBERS else None


def _is_exact(call: Call, x: Any) -> bool:
    """Whether a kernel would give NumPy's bits for the type of an operand that is at hand."""
    if isinstance(x, Handle):
        handle: Handle = x
        return native.number_type(handle.host_array) in call.exact_types
    return native.number_type(x) in call.exact_types


def _suits_numpy(call: Call, size: float, x: Any, y: Any) -> bool:
    """Whether NumPy should run a call on operands at hand. `x` and `y` are the last two."""
    if size < settings.small_when_hot and size < settings.small:
        return True
    if call.constant_types and native.number_type(shown(x)) in call.constant_types:
        return settings.small > 0
    if not (payoff.is_medium(size) and _is_exact(call, x) and _is_exact(call, y)):
        return size < settings.small
    # A read of NumPy's own memory cannot be deferred, so it has nothing to fuse with.
    return type(x) is _ndarray or type(y) is _ndarray or payoff.is_numpys_turn(size)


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


def _at_hand(call: Call, args: tuple[Any, ...], computes: bool) -> list[Any] | None:
    """The arguments as NumPy should get them, or None if they are not at hand.

    With `computes`, pending minor work is computed first.
    """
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
    # With no karray operand the default device decides, unless the result is NumPy's scalar.
    if native.rank_of(given[0]) or native.rank_of(given[-1]):
        return given if call.is_ufunc and handles.default_device() is CPU else None
    return given if call.is_ufunc and not settings.array_scalars else None


def _fetched(call: Call, args: tuple[Any, ...], operands: list[Any]) -> list[Any]:
    """Like `_at_hand`, for operands on the CPU, but computes whatever is pending for them."""
    if (given := _at_hand(call, args, False)) is not None:
        return given
    if call.arity > 1:
        folds.evaluate_together([x for x in operands if isinstance(x, View)])
    return [handles.host_of(x) if isinstance(x, Handle) else x for x in args]


def _answer(result: Any, x: Any, y: Any) -> Any:
    """Wrap NumPy's result. For the array API standard, a `Scalar` operand gives a `Scalar`."""
    is_array = type(result) is _ndarray
    return handles.answer(result, not is_array and (handles.is_scalar(x) or handles.is_scalar(y)))


def _by_numpy(call: Call, given: list[Any], args: tuple[Any, ...]) -> Any:
    if call.arity > 2:
        result = timing.in_numpy(call.numpys, _SMALL)(*given)
    else:
        result = _computed(call, given[0], given[-1], None)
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
    """Compute a whole `max` or `min` now, or return None if it could differ from NumPy's.

    Only zeros and NaNs can, since they have several bit patterns.
    """
    if recipe.shape or settings.array_scalars:
        return None
    number = _handed(recipe.record(operands[:]))
    return number if abs(float(number)) > 0 else None


def _in_memory(action: Action, x: Any) -> Any:
    a = shown(x) if settings.small else None
    return None if a is None else timing.in_numpy(action.in_memory)(a)


def _through_graph(call: Call, args: tuple[Any, ...]) -> Any:
    operands = None if call.resolve is None else call_cache.operands_of(call, args)
    action: Action | None = None
    if operands is not None:
        action = call_cache.action_for(call, operands)
    elif (with_arrays := list_operands.converted(args, call.arity)) is not None:
        return served(call, with_arrays)
    if action is None or operands is None:
        given = _at_hand(call, args, True)
        is_small = given is not None and native.broadcast_size(given) < settings.small
        return _by_numpy(call, given, args) if is_small else None  # type: ignore[arg-type]
    recipe: Recipe = action.recipe  # type: ignore[assignment]
    if action.size < settings.small:
        waits = _stays_deferred(action, operands)
        waits = waits or (call.is_ufunc and folds.awaits_rows(recipe.shape, operands))
        if waits and action.has_ties and (number := _untied(recipe, operands)) is not None:
            return number
        if action.has_ties or not (waits and call_cache.convert_numbers(action, operands)):
            return _by_numpy(call, _fetched(call, args, operands), args)
    elif action.in_memory is not None and (found := _in_memory(action, args[0])) is not None:
        return handles.answer(found)
    elif not call_cache.convert_numbers(action, operands):
        return None
    return _handed(recipe.record(operands))


def applied(call: Call, x: Any, y: Any) -> Any:
    """Like `served`, for one or two operands. At least one is a karray array.

    `y` is the last operand, so a unary call passes the same one twice.
    """
    a = shown(x)
    b = a if call.arity == 1 or a is None else shown(y)
    if b is None or not _suits_numpy(call, native.joint_size(a, b), x, y):
        return _through_graph(call, (x,) if call.arity == 1 else (x, y))
    if type(a) is complex and type(b) is not _ndarray and call.arity == 2:
        # Python's complex would treat a float64 as a float, and compute the result itself.
        return None
    return _answer(_computed(call, a, b, None), x, y)


def served(call: Call, args: tuple[Any, ...]) -> Any:
    """The call's result on these operands, or None if the general function must take it."""
    if not (
        call.is_ufunc
        or call.arity > 1
        or handles.is_array(args[0])
        or list_operands.is_list(args[0])
    ):
        return None
    if call.arity <= 2 and (handles.is_array(args[0]) or handles.is_array(args[-1])):
        return applied(call, args[0], args[-1])
    if (given := _at_hand(call, args, False)) is not None:
        size, last = native.broadcast_size(given), call.arity - 1
        if _suits_numpy(call, size, args[max(last - 1, 0)], args[last]):
            return _by_numpy(call, given, args)
    return _through_graph(call, args)


def is_watched() -> bool:
    """Whether anything would notice a fallback that is too small for a warning."""
    return bool(active) or bool(stopwatches) or settings.fallback == "error"


def _is_plain(ufunc: Any) -> bool:
    return ufunc.nout == 1 and ufunc.signature is None


def foreign(ufunc: Any, inputs: tuple[Any, ...]) -> Any:
    """The result of a small call of a ufunc that has no `Call`, such as SciPy's, or else None."""
    loops: InnerLoops | None = _foreign_loops.get(ufunc)
    if settings.array_scalars or is_watched() or not (loops is not None or _is_plain(ufunc)):
        return None
    given = [handles.resident(x) if handles.is_array(x) else shown(x) for x in inputs]
    for a in given:
        if not (native.has_plain_dtype(a) or type(a) in NUMBERS):
            return None
    has_axes = native.rank_of(given[0]) or native.rank_of(given[-1])
    if not (has_axes and native.broadcast_size(given) < settings.small):
        return None
    result = None if loops is None else loops.apply(given[0], None, None)
    if result is None:
        result = ufunc(*given)
    return handles.wrap(result) if native.has_plain_dtype(result) else result


def adopt(ufunc: Any) -> None:
    """Have one of SciPy's ufuncs bring its small calls to `foreign` directly."""
    if _is_plain(ufunc):
        native.outrank_ufunc(ufunc, foreign)
        # With several operands, SciPy has loops for mixed types, which `InnerLoops` would miss.
        if ufunc.nin == 1:
            _foreign_loops[ufunc] = InnerLoops(ufunc)


def recorded(call: Call, args: tuple[Any, ...]) -> View | None:
    """The pending result, however small it is; or None if the call has no action."""
    operands = call_cache.operands_of(call, args)
    if operands is None:
        return None
    action: Action | None = call_cache.action_for(call, operands)
    if action is None or action.recipe is None or not call_cache.convert_numbers(action, operands):
        return None
    return action.recipe.record(operands)


def _is_on_cpu(x: Any, y: Any, out: Any) -> bool:
    """Whether a call whose arrays are all at hand belongs to the CPU."""
    has_ours = handles.is_array(out) or handles.is_array(x) or handles.is_array(y)
    return has_ours or handles.default_device() is CPU


def _resident(x: Any) -> Any:
    """An array as NumPy should get it, after any minor work, or None if it is not at hand."""
    if handles.is_array(x):
        return handles.resident(x)
    return x if native.has_plain_dtype(x) else native.array_of_numbers(x)


def product(numpys: Any, x: Any, y: Any) -> Any:
    """NumPy's result for a product of arrays, or None if the general function must take it.

    NumPy gets small products, and products with a vector, which have no tiles to reuse.
    """
    a, b = _resident(x), _resident(y)
    ranks = native.rank_of(a) * native.rank_of(b)
    largest = max(native.size_of(a), native.size_of(b)) if ranks > 2 else 0
    if not (ranks > 0 and largest < settings.small and _is_on_cpu(x, y, None)):
        return None
    # `dot` chooses among the routines of BLAS in its own way.
    timed = timing.in_numpy(numpys)
    result = _MATMUL.multiply(a, b) if timed is numpys and numpys is not _dot else None
    return handles.answer(timed(a, b) if result is None else result)


def _update(call: Call, a: Any, b: Any, out: Any) -> None:
    """Have NumPy compute a call into `out`, which is in memory."""
    if type(out) is not _ndarray:
        handles.before_numpy_writes(out)
        out = native.host_array_of(out)
    _computed(call, a, b, out)


def updated(call: Call, x: Any, y: Any, out: Any) -> bool:
    """Put a ufunc's result in `out`. False if the general function must do that."""
    if not (handles.is_array(out) or native.has_plain_dtype(out)):
        return False
    # NumPy would find a negative exponent in an array only after writing the powers before it.
    is_safe = not call.has_exponent or type(y) in NUMBERS
    if (
        x is out
        and list_operands.is_list(y)
        and (both := list_operands.converted((x, y), 2)) is not None
    ):
        y = both[1]
    memory, a, b = shown(out), shown(x), shown(y)
    if is_safe and not (memory is None or a is None or b is None) and _is_on_cpu(x, y, out):
        # With nothing to fuse, a launch gains nothing on a medium array either.
        size = native.size_of(memory)
        if size < settings.small or (
            payoff.is_medium(size) and _is_exact(call, x) and _is_exact(call, y)
        ):
            _update(call, a, b, out)
            return True
    if type(out) is _ndarray:
        return False
    args = (x,) if call.arity == 1 else (x, y)
    operands, target = call_cache.operands_of(call, args), handles.view_of(out)
    if operands is None:
        return False
    action: Action | None = call_cache.action_for(call, operands)
    recipe: Recipe | None = None if action is None else action.recipe
    if action is None or recipe is None or not target.writable:
        return False
    if recipe.device is not target.storage.device or recipe.shape != target.shape:
        return False
    fits = recipe.dtype is target.dtype or recipe.dtype == target.dtype
    if action.size < settings.small:
        fits = fits and handles.is_minor(target.storage) and _stays_deferred(action, operands)
    if fits and call_cache.convert_numbers(action, operands):
        # A pending target may be redefined, and then the result stays in the graph.
        is_in_memory = target.storage.node is None
        result = recipe.draft(operands) if is_in_memory else recipe.record(operands)
        writes.store(target, result, None, True)
        return True
    if action.size < settings.small and is_safe:
        handles.whole_host(out)
        given = _fetched(call, args, operands)
        _update(call, given[0], given[-1], out)
        return True
    return False


def numpy_assigns(memory: Any, part: Any) -> bool:
    """Whether NumPy should store a value at hand into `part` of the array `memory`."""
    size = native.size_of(part)
    is_plain = native.number_type(memory) is not _void
    return size < settings.small or (is_plain and payoff.is_medium(size))


def is_plain_copy(part: Any, source: Any) -> bool:
    """Whether a store is one contiguous copy that is too short to gain from threads."""
    size = native.size_of(part)
    if not (native.is_c_contiguous(part) and native.is_c_contiguous(source)):
        return False
    if size != native.size_of(source) or native.number_type(part) is not native.number_type(source):
        return False
    return native.has_plain_dtype(part) and size < settings.small * TIMES_COPIED


def _is_same(a: View, b: View) -> bool:
    return a.storage is b.storage and a.offset == b.offset and a.classify() == b.classify()


def assigned(call: Call, target: View, value: Any) -> bool:
    """Store a value through the graph. Returns False if NumPy or the general function must."""
    args = target, value
    operands = call_cache.operands_of(call, args)
    if operands is None or not target.writable:
        return False
    # After `a[key] += b`, Python stores the updated view into itself.
    if isinstance(operands[1], View) and _is_same(target, operands[1]):
        return True
    action: Action | None = call_cache.action_for(call, operands)
    if action is None or (action.size < settings.small and not _stays_deferred(action, operands)):
        return False
    if not call_cache.convert_numbers(action, operands):
        return False
    writes.store(target, operands[1], None, False)
    return True
