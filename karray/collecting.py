"""Keeps the garbage collector away from what is made to last."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves everything to the oldest generation, without a look at it.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
