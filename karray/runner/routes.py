"""`Route`: the callbacks that tell `relays.Relay` how to take a call across the boundary."""

from collections.abc import Callable
from typing import Any, NamedTuple

from karray.runner.relays import Gate


class Route(NamedTuple):
    """The order of the fields matters, since C reads them by position."""

    start: Callable[..., Any]
    """`start(target, function, args, kwargs)` prepares a call. `kwargs` may be None.

    It returns the function, arguments and keywords to use, and a function `finish`. `finish` takes
    a list that holds the result, or is empty after an error, and returns the converted result.
    """
    gate: Gate
    """Each attribute that is read from the target passes through this."""
    plain: set[type] | None
    """A call skips `start` if each argument has one of these types, or `lend` replaces it."""
    lend: Callable[[Any], Any]
    """The replacement for an argument that needs no more attention after the call, or else None."""
    receive: Callable[[list[Any]], Any]
    """The `finish` of a call that skips `start`. It changes only arrays, tuples, lists and dicts.

    In its list, the result is followed by each argument and what was passed for it.
    """
    watchers: list[Any]
    """While this list is not empty, no call skips `start`."""
