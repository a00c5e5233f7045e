"""Decides whether kernels or NumPy are quicker at each size, for CPU work with identical bits.

Planning a new shape or graph takes a few hundred microseconds, and a launch with nothing to fuse
costs more than NumPy's call. So each array size has an account of gains and losses. NumPy gets the
calls of a size until a loop has shown that they recur. It gets them again whenever launches stop
gaining or new plans keep being needed.
"""

from typing import Any

from karray import caches
from karray.backends.cpu.program import PARALLEL_WORK
from karray.dispatch.fusion.stages import Stage
from karray.dispatch.graph.layout import Shape
from karray.dispatch.graph.storage import Node, Read
from karray.kernels.common.axes import axes_of, memory_order, merge
from karray.kernels.common.problem import Fold
from karray.settings import TIMES_SMALL, settings

# How many calls show that a size recurs. Larger medium sizes need proportionally fewer.
_MEDIUM_CALLS_TO_PROVE, _SMALL_CALLS_TO_PROVE = 192, 1024
# Those calls must be at least one in this many of all the calls that NumPy gets meanwhile.
_LEAST_SHARE = 64
# The unit of cost is the time that one of NumPy's cheapest loops takes for one float64 element.
UNIT_NS = 0.2
_LAUNCH_COST, _RECORDING_COST, _INTERPRETING_COST = 12288, 2048, 12288
# In a graph of more nodes than usual, each costs up to this many times as much to record and find.
_USUAL_NODES, _TIMES_IN_LONG_GRAPH = 8, 4
_SHARE_TO_RECOMPUTE = 0.3
_PLAN_COST, _PLANNED_NODE_COST = 1_200_000, 100_000
# New plans may cost `_FIRST_CREDIT` more than they have gained. NumPy then gets work worth
# `_TIMES_THE_DEBT` times that debt, and the credit doubles. So a loop of any length is planned in
# the end, and a program that never repeats loses only a small share of its time.
_FIRST_CREDIT, _TIMES_THE_DEBT = 12_000_000, 5
# NumPy's loops for these operations take as long as this many of its cheapest passes.
_PASSES = {"where": 4, "divide": 2, "sqrt": 3}
# For these kinds of dtype NumPy takes one element at a time, at this cost whatever its width.
_SCALAR_LOOPS = {
    **dict.fromkeys(("logical_and", "logical_or", "logical_xor", "logical_not"), ("fc", 5)),
    **dict.fromkeys(("equal", "not_equal", "isfinite", "isinf", "isnan"), ("c", 4)),
    **dict.fromkeys(("less", "less_equal", "greater", "greater_equal"), ("c", 30)),
    **dict.fromkeys(("sign", "copysign"), ("f", 3)),
    **dict.fromkeys(("fabs", "remainder", "fmod"), ("fiu", 9)),
    **dict.fromkeys(("gcd", "lcm"), ("iu", 50)),
}
# The interpreter first copies such elements together, which NumPy's loops do not. That costs this
# much for each, and a kernel gains little since it waits for the same cache lines as NumPy.
_LINE_BYTES, _SCATTERED_COST = 64, 2
# NumPy copies rows of fewer elements into a buffer, if they are not adjacent. That costs a pass.
_BUFFER_ELEMENTS = 4096
# From this cost on, threads save a share of a pass.
_THREADED_COST, _SHARE_SAVED_BY_THREADS = 98304, 0.3
_LAUNCHES_LOST, _PLANS_LOST, _CALLS_AFTER_LOSING = 64, 8, 4096


class _Account:
    __slots__ = ("balance", "calls_left", "credit", "deadline", "debt", "largest", "size", "trial")

    def __init__(self, size: float, trial: Any) -> None:
        self.size = size
        self.trial = self.calls_left = trial
        self.deadline = 0
        self.balance = self.debt = self.largest = 0.0
        self.credit: float = _FIRST_CREDIT


class _Books:
    __slots__ = ("calls", "latest")

    def __init__(self) -> None:
        self.calls = 0
        self.latest = _Account(-1.0, 0)


_accounts: caches.Table[Any, _Account] = caches.Table(1 << 14)
_by_size = _accounts.entries
_books = _Books()


def is_medium(size: float) -> bool:
    """Whether an array of this size on the CPU is medium or smaller."""
    return size < float(settings.small) * TIMES_SMALL


def _account(size: float) -> _Account:
    # The calls of one statement mostly have one size.
    latest: _Account = _books.latest
    if latest.size != size or not _by_size:
        latest = _by_size.get(size) or _opened(size)
        _books.latest = latest
    return latest


def _opened(size: float) -> _Account:
    trial = _SMALL_CALLS_TO_PROVE
    if size >= settings.small:
        trial = int(_MEDIUM_CALLS_TO_PROVE * settings.small // size)
    return _accounts.keep(size, _Account(size, trial))


def is_numpys_turn(size: float) -> bool:
    """Count a call of medium or smaller size, and return whether NumPy should run it."""
    account = _account(size)
    # Threads count without a lock, and so may overshoot.
    if account.calls_left <= 0:
        return False
    _books.calls += 1
    if _books.calls > account.deadline:
        account.calls_left = max(account.calls_left, account.trial)
        account.deadline = _books.calls + _LEAST_SHARE * account.calls_left
    account.calls_left -= 1
    return True


def _pass_cost(node: Node) -> float:
    return node.size * max([dtype.itemsize for dtype in node.signature]) / 8


def _numpys_cost(node: Node) -> float:
    kinds, each = _SCALAR_LOOPS.get(node.operation.name, ("", 0))
    scalar = node.size * each if node.signature[0].kind in kinds else 0
    return max(scalar, _PASSES.get(node.operation.name, 1) * _pass_cost(node))


def _needs_kernel(node: Node) -> bool:
    """Whether NumPy may not compute a node at this size, since its bits could differ."""
    operation = node.operation
    if isinstance(operation, Fold):
        return operation.rounds
    return operation.ufunc is not None and not operation.has_numpys_bits(node.signature)


def _is_scattered(access: Read) -> bool:
    """Whether each element that is read or written lies in a cache line of its own."""
    steps = [abs(stride) for stride in access.strides if stride]
    return bool(steps) and min(steps) * access.dtype.itemsize >= _LINE_BYTES


def _is_in_short_rows(access: Read, shape: Shape) -> bool:
    """Whether NumPy would first copy an operand's rows together, as it does for a broadcast."""
    if len(shape) < 2:
        return False
    axes = axes_of(shape, [access.strides])
    axes = merge([axes[axis] for axis in memory_order(shape, [access.strides])])
    return len(axes) > 1 and axes[-1].extent < _BUFFER_ELEMENTS


def is_optional(stage: Stage) -> bool:
    """Whether NumPy may get all of a stage's work."""
    return not any(_needs_kernel(work.node) for work in stage.work)


def gain_of(stage: Stage) -> float:
    """Roughly what a stage saves, compared with one NumPy pass for each node that NumPy may get."""
    nodes = {work.node: None for work in stage.work}
    optional, gain = [node for node in nodes if not _needs_kernel(node)], 0.0
    if len(optional) == len(nodes):
        widest = max(map(_pass_cost, nodes))
        gain = -_LAUNCH_COST - widest * (1 - _SHARE_SAVED_BY_THREADS * (widest >= _THREADED_COST))
        for access in (*stage.inputs, *stage.outputs):
            if _is_scattered(access):
                gain -= _SCATTERED_COST * stage.size
            elif _is_in_short_rows(access, stage.shape):
                gain += stage.size * access.dtype.itemsize / 8
    recording = _RECORDING_COST * min(max(len(nodes) / _USUAL_NODES, 1), _TIMES_IN_LONG_GRAPH)
    for node in optional:
        # NumPy would have computed a node only once.
        gain += -_SHARE_TO_RECOMPUTE * _pass_cost(node) if node.visits else _numpys_cost(node)
        gain -= recording
    return gain


def toll_of(nanoseconds: float, work: int) -> float:
    """The cost of interpreting a stage, given the time that one core would lose by it."""
    return _INTERPRETING_COST + nanoseconds / UNIT_NS / (1 + (work >= PARALLEL_WORK))


def _has_account(size: float) -> bool:
    return min(settings.small, settings.small_when_hot) <= size and is_medium(size)


def book_planning(size: float, nodes: Any) -> None:
    """Record that a graph over `size` elements needed a new plan."""
    if _has_account(size):
        account = _account(size)
        account.debt += _PLAN_COST + nodes * _PLANNED_NODE_COST
        if account.debt > account.credit:
            account.calls_left, account.deadline = int(_TIMES_THE_DEBT * account.debt / size), 0
            account.credit, account.debt = 2 * account.credit, 0


def book(size: float, gain: float) -> float:
    """Record that a plan over `size` elements has run, with this estimated gain.

    Returns the number of calls that NumPy now gets because of it, which is usually 0.
    """
    if not _has_account(size):
        return 0
    account = _account(size)
    account.debt = max(account.debt - max(gain, 0.0), 0.0)
    if account.calls_left > 0:
        # NumPy has all that could fuse, so this launch says nothing about fusing.
        return 0
    # The balance has room for several of the largest plans, so that no single one decides.
    account.largest = max(account.largest, abs(gain))
    limit = max(float(_LAUNCHES_LOST) * _LAUNCH_COST, _PLANS_LOST * account.largest)
    account.balance = min(account.balance + gain, limit)
    if account.balance < -limit:
        account.balance, account.calls_left, account.deadline = 0, _CALLS_AFTER_LOSING, 0
    return max(account.calls_left, 0)
