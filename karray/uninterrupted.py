"""Steps that Ctrl-C cannot part.

This module must stay Python. Handlers run as a native call returns but not as a Python one does,
and callers rely on that to store the result.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, starmap
from typing import Any


def issue(command: Callable[..., Any], arguments: Sequence[Any], then: Iterable[None]) -> Any:
    """Call a native function, and unless it fails exhaust `then`, with no bytecode in between.

    Python runs signal handlers only between bytecodes. So Ctrl-C cannot part a launch from the
    record that it took place, as it could if the record were the next statement.
    """
    (result,) = chain(starmap(command, (arguments,)), filter(None, then))
    return result
