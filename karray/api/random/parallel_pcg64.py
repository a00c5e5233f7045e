"""Large draws from PCG64 on several threads, with the same values and final state as NumPy's.

A sample consumes one word of the stream, or a few if some are rejected, so the position at which
each thread should start is unknown. Each thread jumps ahead as if no word had been rejected, and
therefore starts a little early. It soon falls into step with the previous thread's samples, and
repeats the last of them.

The repeated samples are then dropped. A join is accepted only if replaying them gives exactly the
state in which the previous thread's generator ended. Otherwise the rest is drawn sequentially.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray.backends.cpu.threads import run_together, thread_count
from karray.dispatch.memory.host import HostArray

_Fill: TypeAlias = Callable[[np.random.Generator, HostArray], None]
_JUMPING = (np.random.PCG64, np.random.PCG64DXSM)
# The fewest samples that repay starting a thread.
_SHARE = 2**18


def kind_of(bits: Any) -> Any:
    """NumPy's class of a bit generator that can jump ahead, or None."""
    return next((kind for kind in _JUMPING if isinstance(bits, kind)), None)


def threads_for(count: int) -> int:
    return min(count // _SHARE, thread_count()) if count >= 2 * _SHARE else 1


def _ahead(generator: np.random.Generator, words: int) -> np.random.Generator:
    """A copy of the generator, advanced by `words` in its stream."""
    kind = kind_of(generator.bit_generator)
    bits: Any = kind(0)
    bits.state = {**generator.bit_generator.state, "bit_generator": kind.__name__}
    return np.random.Generator(bits.advance(words))


def _place(generator: np.random.Generator) -> Any:
    return generator.bit_generator.state["state"]


def draw(generator: np.random.Generator, fill: _Fill, line: HostArray, threads: int) -> None:
    """Do what `fill(generator, line)` does, on this many threads."""
    with generator.bit_generator.lock:
        if threads == 1:
            fill(generator, line)
            return
        state: Any = generator.bit_generator.state
        cuts = [line.size * n // threads for n in range(threads + 1)]
        spans = list(itertools.pairwise(cuts))
        parts = [_ahead(generator, start) for start, _ in spans]
        pieces = zip(parts, np.split(line, cuts[1:-1]), strict=True)
        run_together(*(functools.partial(fill, *piece) for piece in pieces))
        last, filled = parts[0], cuts[1]
        for part, (start, stop) in zip(parts[1:], spans[1:], strict=True):
            fresh = _after(last, line[filled - 1], _ahead(generator, start), line[start:stop], fill)
            if fresh is None:
                break
            if fresh.size != stop - filled:
                line[filled : filled + fresh.size] = fresh
            last, filled = part, filled + fresh.size
        fill(last, line[filled:])
        generator.bit_generator.state = {**state, "state": _place(last)}


def _after(
    earlier: np.random.Generator, final: Any, again: Any, part: HostArray, fill: _Fill
) -> HostArray | None:
    """The samples of `part` after those that repeat the previous thread's, or None if unsure.

    `earlier` is the previous thread's generator and `final` its last sample. `again` is a generator
    at the start of `part`, which is replayed to check that the two states then agree.
    """
    if _place(again) == _place(earlier):
        return part
    matches = np.flatnonzero(part[: part.size // 4] == final)
    repeated = matches[0] + 1 if matches.size else 0
    fill(again, np.empty(repeated))
    return part[repeated:] if _place(again) == _place(earlier) else None
