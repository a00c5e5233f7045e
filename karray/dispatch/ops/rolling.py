"""`roll` by a few places on a CPU, as in periodic stencils, made to fuse as slices do.

The array is copied once into a padded array whose margins repeat its opposite edges. Each roll of
the array, or of such a roll, is then a pending copy of one window on the padded array.

That takes one copy more than a lone roll needs. So if no other roll shared the last padded copy, an
array in memory is simply copied in pieces, until its rolls are seen to come in groups again.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from karray import caches, native
from karray.dispatch.fusion import payoff
from karray.dispatch.graph import layout
from karray.dispatch.graph import storage as graph
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import Node, Read, Storage, View
from karray.dispatch.memory import host, writes
from karray.dispatch.ops.wrapping import WrappingRecipe
from karray.dispatch.recording import nodes
from karray.dispatch.recording.nodes import Recipe
from karray.kernels.common.axes import memory_order
from karray.launch.device import CPU
from karray.settings import settings

# Fourth-order stencils reach this far.
_LEAST_MARGIN = 2
_EXTENT_PER_MARGIN = 16
# The cost of the padded copy's memory and margins, in `payoff`'s units, apart from its launch.
_PADDING_COST = 16384
_ALL = slice(None)


class _Window:
    """Where the values of an array of `shape` start in a padded one with these `strides`."""

    __slots__ = ("corner", "margins", "offset", "strides", "walk")

    def __init__(self, shape: Shape, strides: Strides, margins: Shape, corner: Shape) -> None:
        self.strides, self.margins, self.corner = strides, margins, corner
        self.walk = layout.broadcast_strides(shape, strides, shape)
        self.offset = layout.dot(corner, strides)


# Equal windows are then usually the same object, which makes them quick cache keys.
_window = caches.memoized(1024)(_Window)


class _Padding:
    """Notes that a view's values are also a `window` on a padded storage, which is held weakly.

    After a roll that was copied in pieces, there is no window. `padded` is then that roll's result.
    """

    __slots__ = ("form", "offset", "padded", "recipe", "watch", "window")

    form: Any
    offset: int
    padded: Any
    recipe: Any
    watch: object
    window: _Window | None


_moves: caches.Table[Any, Any] = caches.Table(4096)
"""By recipe and operand's window: the result's window and node, or False if past the margin."""
_known_moves = _moves.entries


def _remember(recipe: Any, x: View, padded: Storage, window: _Window | None) -> None:
    if not x.storage.is_shared():
        known: _Padding = _Padding.__new__(_Padding)
        known.form, known.offset, known.window = x.classify(), x.offset, window
        known.padded, known.watch = native.weak(padded), x.storage.watch()
        known.recipe, x.storage.padding = recipe, known


class _Side:
    """A margin: `count` runs of `length` elements, `step` apart, copied from `source` to `to`."""

    __slots__ = ("count", "length", "source", "step", "to")

    def __init__(self, count: Any, length: Any, step: Any, to: Any, source: Any) -> None:
        self.count, self.length, self.step, self.to, self.source = count, length, step, to, source


class RollRecipe(Recipe):
    """Records a roll of views of the same form as `view`, by `shifts` that fit the `margins`."""

    __slots__ = (
        "_centre",
        "_is_grouped",
        "_padded_bytes",
        "_padded_form",
        "_shifts",
        "_sides",
        "_size",
    )

    def __init__(self, view: View, shifts: Shape, margins: Shape, strides: Strides) -> None:
        device, inner = view.storage.device, view.shape
        super().__init__(device, view.dtype, inner, strides)
        shape = tuple([n + 2 * margin for n, margin in zip(inner, margins, strict=True)])
        order, size = memory_order(inner, [view.strides]), layout.size_of(shape)
        steps = layout.dense_strides(shape, order)
        self._shifts, self._size = shifts, layout.size_of(inner)
        self._centre: _Window = _window(inner, steps, margins, margins)
        self._padded_bytes = size * view.dtype.itemsize
        self._padded_form = graph.form_of_view(device, view.dtype, inner, steps)
        self._sides, self._is_grouped = [], True
        # Slower axes are copied later, which fills in the corners.
        for axis in reversed(order):
            extent, margin, step = inner[axis], margins[axis], steps[axis]
            period = shape[axis] * step
            for to, source in [(0, extent), (extent + margin, margin)] if margin else ():
                side = _Side(size // period, margin * step, period, to * step, source * step)
                self._sides.append(side)

    def _padded(self, x: View) -> Storage:
        nbytes, on_cpu = self._padded_bytes, self.device is CPU
        padded = graph.new_storage(self.device, nbytes, self.device.engine.allocate(nbytes), None)
        inner = graph.new_view(
            padded, self.dtype, self.shape, self._centre.strides, self._padded_form
        )
        inner.place(self._centre.offset, None, True)
        if on_cpu and x.storage.node is None and payoff.is_medium(self._size):
            # With nothing to fuse, a launch gains nothing.
            host.numpy_view(inner)[...] = host.numpy_view(x)
        else:
            writes.move(inner, x)
        side: _Side
        for side in self._sides:
            if on_cpu:
                start, unit = padded.buffer.address, self.dtype.itemsize
                to, source = start + side.to * unit, start + side.source * unit
                native.copy_runs(to, source, side.count, side.length * unit, side.step * unit)
            else:
                runs, steps = (side.count, side.length), (side.step, 1)
                margin = inner.derive(runs, steps, side.to)
                writes.store(margin, inner.derive(runs, steps, side.source))
        if on_cpu:
            payoff.book(self._size, -_PADDING_COST)
        return padded

    def _copied_in_pieces(self, x: View) -> View:
        result = graph.allocate(self.device, self.dtype, self.shape, self.strides)
        cuts = [
            [(slice(by, None), slice(-by)), (slice(by), slice(-by, None))] if by else [(_ALL, _ALL)]
            for by in self._shifts
        ]
        for piece in itertools.product(*cuts):
            to, source = zip(*piece, strict=True)
            part = host.sliced(result, to)
            if payoff.is_medium(part.size):
                host.numpy_view(part)[...] = host.numpy_view(host.sliced(x, source))
            else:
                writes.move(part, host.sliced(x, source))
        _remember(self, x, result.storage, None)
        _remember(self, result, result.storage, None)
        return result

    def _new_move(self, window: _Window) -> Any:
        corner = tuple([at - shift for at, shift in zip(window.corner, self._shifts, strict=True)])
        for at, margin in zip(corner, window.margins, strict=True):
            if not 0 <= at <= 2 * margin:
                return False
        moved: _Window = _window(self.shape, window.strides, window.margins, corner)
        read = Read(None, self.dtype, moved.walk, 0)
        model = nodes.copy_node(read, self.dtype, self.shape, self.strides)
        model.classify()
        return moved, model

    def _move(self, window: _Window) -> Any:
        key = self, window
        found = _known_moves.get(key)
        return _moves.keep(key, self._new_move(window)) if found is None else found

    def _recorded(self, operands: list[Any]) -> View:
        x: View = operands[0]
        known: _Padding | None = x.storage.padding
        padded: Storage | None = None
        move: Any = False
        is_its_own = known is not None and known.offset == x.offset and known.form == x.classify()
        if known is not None and is_its_own and x.storage.is_unwritten_since(known.watch):
            padded = native.referent(known.padded)
            move = False if known.window is None else self._move(known.window)
            if padded is not None:
                recipe: RollRecipe = known.recipe
                recipe._is_grouped = self._is_grouped = True
        if padded is None or move is False:
            if not (self._is_grouped or payoff.is_medium(self._size)) and x.storage.node is None:
                return self._copied_in_pieces(x)
            self._is_grouped = self.device is not CPU or not settings.small
            padded, move = self._padded(x), self._move(self._centre)
            _remember(self, x, padded, self._centre)
        window: _Window = move[0]
        model: Node = move[1]
        read = graph.new_read(padded, self.dtype, window.walk, window.offset)
        result = self.result(model.reading((read,)))
        _remember(self, result, padded, window)
        return result


def recipe_for(view: View, shifts: Sequence[int], strides: Strides) -> Recipe | None:
    """A recipe for a roll whose result has `strides`, or None if a shift exceeds the margin."""
    if view.storage.device.tuning.cooperative:
        return WrappingRecipe(view, shifts, strides)
    near = tuple([(by + n // 2) % n - n // 2 for by, n in zip(shifts, view.shape, strict=True)])
    reach = max(_LEAST_MARGIN, *map(abs, near))
    margins = tuple([min(reach, n // _EXTENT_PER_MARGIN) for n in view.shape])
    for shift, margin in zip(near, margins, strict=True):
        if abs(shift) > margin:
            return None
    return RollRecipe(view, near, margins, strides)
