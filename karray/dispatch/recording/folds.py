"""Records reductions and scans. What follows from the operand's layout is worked out once."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

from karray import caches
from karray.dispatch import recording
from karray.dispatch.fusion import planner
from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import (
    Node,
    Read,
    Storage,
    View,
    form_of,
    lock,
    new_read,
    storages_of,
)
from karray.dispatch.recording import retention, transposing
from karray.kernels.common.problem import Fold
from karray.kernels.reduce import grouping, unrolled
from karray.lang import ir
from karray.launch.device import CPU
from karray.settings import TIMES_SMALL, settings

# Of an unrolled fold with the copies of its operand, which all have to be compiled.
_UNROLLED_WEIGHT = retention.MOST_WEIGHT // 2
_ELEMENT_WEIGHT = 4
# Fewer elements do not repay a launch for the copy.
_FEWEST_TURNED = 2**18

_groupings: caches.Table[Any, tuple[Fold, int]] = caches.Table(4096)
"""For a recipe and the walks below its operand, the fold as grouped and its node's form."""


class FoldRecipe:
    """Records a fold, whose result has `dtype`, of non-empty views that are like `view`."""

    def __init__(
        self, how: Fold, view: View, dtype: ir.DType, c_order: bool, keepdims: bool = False
    ) -> None:
        self._device, self._domain = view.storage.device, view.shape
        domain, walk = view.shape, view.read_over(view.shape).strides
        axes = [a for a in range(len(domain)) if how.cumulative or a not in how.axes]
        self._shape = tuple([domain[a] + (how.include_initial and a in how.axes) for a in axes])
        self._kept = tuple([walk[a] for a in axes])
        self._strides = layout.strides_like(self._shape, [] if c_order else [self._kept])
        self._how, self._walk, self._dtype, self._c_order = how, walk, dtype, c_order
        self._keepdims, self._shown = keepdims, (self._shape, self._strides)
        if keepdims:
            shape = tuple([1 if a in how.axes else n for a, n in enumerate(domain)])
            self._shown = shape, layout.reshaped_strides(*self._shown, shape) or ()
        self._form = form_of((self._device.engine, dtype, *self._shown))
        self._nbytes = math.prod(self._shape) * dtype.itemsize
        recording.check_float64(self._device, how.dtype, dtype)
        recording.check_size(self._shape, dtype, self._device, stored=how.cumulative)
        self._may_merge = sum([domain[axis] > 1 for axis in how.axes]) > 1
        self._turned = self._walk_if_turned() if math.prod(domain) >= _FEWEST_TURNED else None
        self._offsets: list[int] = []
        if grouping.is_short(how, domain) and unrolled.can_unroll(how):
            steps = [[n * walk[axis] for n in range(domain[axis])] for axis in how.axes]
            self._offsets = [*map(sum, itertools.product(*steps))]

    def _walk_if_turned(self) -> Strides | None:
        """How the operand would seem to lie after `turning.turn`, if the fold then runs across."""
        how, domain = self._how, self._domain
        if len(domain) < 3 or how.axes != (len(domain) - 1,) or how.cumulative or how.workgroup:
            return None
        if domain[-1] > transposing.LONGEST_ROW or domain[-2] < transposing.FEWEST_COLUMNS:
            return None
        walk = *self._walk[:-2], 1, domain[-2]
        grouped = grouping.grouped(how, domain, (walk,), self._device.tuning.cooperative)
        return walk if self._walk[-2:] == (domain[-1], 1) and not grouped.grouping.along else None

    def _whole(self, source: Read, walks: tuple[Strides, ...] | None) -> Node:
        """Without the `walks` of all that it may read, no axes merge."""
        how, form = _groupings.entries.get((self, walks)) or (None, 0)
        if how is None:
            arrays = walks or (self._walk, (1,) * len(self._domain))
            how = grouping.grouped(self._how, self._domain, arrays, self._device.tuning.cooperative)
        node = Node(
            how, (how.dtype, self._dtype), (source,), self._domain, self._shape, self._strides
        )
        node.form = form
        if not form:
            _groupings.keep((self, walks), (how, node.classify()))
        return node

    def _unrolled(self, source: Read) -> Node:
        storage, dtype, _, start = source
        sources = tuple([new_read((storage, dtype, self._kept, start + n)) for n in self._offsets])
        signature = (*[self._how.dtype] * len(sources), self._dtype)
        operation = unrolled.operation(self._how.name, len(sources))
        return Node(operation, signature, sources, self._shape, self._shape, self._strides)

    def _least(self) -> int:
        """Whether a medium value is pending depends on earlier calls, and a sum's bits must not."""
        return TIMES_SMALL * settings.small if self._how.rounds and self._device is CPU else 0

    def record(self, view: View) -> View:
        with lock:
            below = view.storage.node
            if below and (part := recording.readable(view)) is not view:
                options = self._c_order, self._keepdims
                return FoldRecipe(self._how, part, self._dtype, *options).record(part)
            source = new_read((view.storage, view.dtype, self._walk, view.offset))
            weight = _ELEMENT_WEIGHT + (below.weight if below else 0)
            may_turn = below and self._turned and math.prod(self._domain) >= self._least()
            turned = self._turned if may_turn and transposing.turn(source, self._domain) else None
            if 0 < len(self._offsets) * weight <= _UNROLLED_WEIGHT:
                node = self._unrolled(source)
            elif self._offsets and self._may_merge and self._how.rounds:
                # A kernel would take several axes in another order.
                evaluate(view.storage)
                node = self._unrolled(source)
            elif turned:
                node = self._whole(source, (turned,))
            elif below and self._may_merge:
                walks = planner.walks_below(source, self._domain, self._how.axes, self._least())
                node = self._whole(source, walks)
            else:
                node = self._whole(source, (self._walk,))
            storage = Storage(self._device, self._nbytes, None, None)
            storage.define(recording.measure(node))
            result = View(storage, self._dtype, *self._shown)
        result.form = self._form
        return result


def awaits_rows(shape: Shape, operands: Iterable[Any]) -> bool:
    """Whether a result, however small, is a column that a large reduction is still to compute.

    It is about to be broadcast along the rows again, which the same kernel can do if it waits.
    """
    if len(shape) < 2 or shape[-1] != 1:
        return False
    # This chooses between NumPy's bits and ours, so what lies below the reduction has no say.
    storages = [x.storage for x in operands if type(x) is View]
    for storage in storages:
        if (node := storage.node) is None:
            continue
        if type(node.operation) is not Fold:
            storages += [each for each in storages_of(node) if each not in storages]
        elif math.prod(node.domain) > math.prod(shape) * grouping.SHORT_FOLD:
            return True
    return False


def evaluate_together(operands: Iterable[View | None]) -> None:
    """Reductions that NumPy is about to be given one by one may be able to share a pass."""
    storages = [x.storage for x in operands if x and x.storage.node]
    pending = [each for each in storages if each.node and type(each.node.operation) is Fold]
    if len(pending) > 1:
        evaluate(*pending)


_recipes: caches.Table[Any, FoldRecipe] = caches.Table(4096)


def record(how: Fold, view: View, dtype: ir.DType, c_order: bool = False) -> View:
    """A reduction, which drops its axes, or a scan. Unless `c_order`, it is laid out as `view`."""
    key = how, view.form or view.classify(), dtype, c_order
    recipe = _recipes.entries.get(key) or _recipes.keep(key, FoldRecipe(how, view, dtype, c_order))
    return recipe.record(view)
