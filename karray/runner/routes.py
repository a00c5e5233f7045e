"""What `native.Relay` is told about one way across the boundary."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Route(NamedTuple):
    """C reads the fields by their positions."""

    start: Callable[..., Any]
    """Takes the target, a function, its arguments and its keywords or None. Returns the last three
    as they should be, and `finish`. That takes the result in a list, which is empty after an error,
    and returns the answer."""
    gate: Callable[[Any], Any]
    """Takes each attribute of the target."""
    plain: set[type] | None
    """A call whose arguments all have these types need not be started."""
    receive: Callable[[list[Any]], Any]
    """The `finish` of such a call. It changes only arrays, and tuples, lists and dicts."""
    watchers: list[Any]
    """While there are any, every call is started."""
