"""Pauses the garbage collector while karray creates many objects that are not garbage."""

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
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def creating_long_lived() -> Iterator[None]:
    """Pause the collector, as for an import, and then count every object as old."""
    with paused():
        try:
            yield
        finally:
            if not gc.get_freeze_count():
                # This moves every object to the oldest generation without scanning it.
                gc.freeze()
                gc.unfreeze()
