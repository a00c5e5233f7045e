"""Whether kernels pay for arrays of some size on the CPU, where NumPy would give the same bits.

A plan for a new shape takes a few hundred microseconds, and a new kernel tens of milliseconds.
And with nothing to fuse, a launch costs more than NumPy's call. So each size has an account. NumPy
gets its calls until a loop has shown that they recur, and again whenever launches stop gaining.
"""

from typing import Any

from karray import caches
from karray.dispatch.fusion.stages import Stage
from karray.dispatch.graph.storage import Node
from karray.settings import TIMES_SMALL, settings

# A program's first medium sizes are trusted to recur. Later ones, and all small ones, must show it.
_SIZES_TRUSTED = 32
_MEDIUM_CALLS_TO_PROVE, _SMALL_CALLS_TO_PROVE = 32, 1024
# They must do so with one in this many of all the calls that NumPy gets meanwhile.
_LEAST_SHARE = 64
# Costs count the float64 elements that one of NumPy's cheapest passes gets through meanwhile.
_LAUNCH_COST, _RECORDING_COST = 12288, 2048
# NumPy's loops for these take as long as so many passes.
_PASSES = {"where": 4, "divide": 2, "sqrt": 3}
# From this size on, threads make up for a launch.
_THREADED_ELEMENTS = 98304
_LAUNCHES_LOST, _CALLS_AFTER_LOSING = 64, 4096


class _Account:
    __slots__ = ("balance", "calls_left", "deadline", "size", "trial")

    def __init__(self, size: float, trial: Any) -> None:
        self.size = size
        self.trial = self.calls_left = trial
        self.deadline = 0
        self.balance = 0.0


class _Books:
    __slots__ = ("calls", "latest", "medium_sizes")

    def __init__(self) -> None:
        self.calls = self.medium_sizes = 0
        self.latest = _Account(-1.0, 0)


_accounts: caches.Table[Any, _Account] = caches.Table(1 << 14)
_by_size = _accounts.entries
_books = _Books()


def is_medium(size: float) -> bool:
    """Whether an array on the CPU is no more than medium."""
    return size < float(settings.small) * TIMES_SMALL


def _account(size: float) -> _Account:
    # The calls of one statement mostly have one size.
    latest: _Account = _books.latest
    if latest.size != size or not _by_size:
        latest = _by_size.get(size) or _opened(size)
        _books.latest = latest
    return latest


def _opened(size: float) -> _Account:
    if not _by_size:
        _books.medium_sizes = 0
    trial = _SMALL_CALLS_TO_PROVE
    if size >= settings.small:
        _books.medium_sizes += 1
        trial = _MEDIUM_CALLS_TO_PROVE if _books.medium_sizes > _SIZES_TRUSTED else 0
    return _accounts.keep(size, _Account(size, trial))


def is_numpys_turn(size: float) -> bool:
    """Count a call on this many elements, which are no more than medium."""
    account = _account(size)
    if not account.calls_left:
        return False
    _books.calls += 1
    if _books.calls > account.deadline:
        account.calls_left = max(account.calls_left, account.trial)
        account.deadline = _books.calls + _LEAST_SHARE * account.calls_left
    account.calls_left -= 1
    return True


def _pass_cost(node: Node) -> float:
    return node.size * max([dtype.itemsize for dtype in node.signature]) / 8


def gain_of(stage: Stage) -> float:
    """Roughly what a stage saves over a pass of NumPy's for each of its nodes."""
    nodes = {work.node: None for work in stage.work}
    gain = -_LAUNCH_COST - max(map(_pass_cost, nodes))
    for node in nodes:
        if node.visits:
            # NumPy would have computed it once.
            gain -= _pass_cost(node)
        else:
            gain += _PASSES.get(node.operation.name, 1) * _pass_cost(node) - _RECORDING_COST
    return gain


def book(size: float, gain: float) -> None:
    """Record that a plan over so many elements has run."""
    least = min(settings.small, settings.small_when_hot)
    if least <= size < _THREADED_ELEMENTS and is_medium(size):
        account = _account(size)
        # No single plan decides, whatever it has gained or lost.
        limit = float(_LAUNCHES_LOST) * _LAUNCH_COST
        account.balance = min(account.balance + max(gain, -2.0 * _LAUNCH_COST), limit)
        if account.balance < -limit:
            account.balance, account.calls_left, account.deadline = 0, _CALLS_AFTER_LOSING, 0
