"""The runner's `builtins.__import__`, which gives karray to the user's code in place of NumPy.

It is compiled because every `import` statement of every library goes through it.
"""

import builtins
import sys
from typing import Any

from karray.interop.as_numpy import facade
from karray.native import IS_COMPILED
from karray.runner.ownership import Owner, of_scope

_python_import, _USER = builtins.__import__, Owner.USER


def redirected(
    name: Any, globals: Any = None, locals: Any = None, fromlist: Any = (), level: Any = 0
) -> Any:
    try:
        module = _python_import(name, globals, locals, fromlist, level)
    except BaseException as error:
        if not IS_COMPILED:
            # Python's own import leaves no frame in a traceback.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise
    text: str = name if type(name) is str else str(name)
    if level or not (text == "numpy" or text.startswith("numpy.")):
        return module
    if type(fromlist) is list and "._" in text:
        # No statement gives a list. NumPy's C does, each time that it pickles a number.
        return module
    # A compiled function has no frame of its own.
    scope = globals or sys._getframe(0 if IS_COMPILED else 1).f_globals
    return facade(module) if of_scope(scope) is _USER else module


if not IS_COMPILED:
    # Warnings skip the frames of such a file, so one that a module gives points at its importer.
    redirected.__code__ = redirected.__code__.replace(co_filename="<karray's importlib._bootstrap>")
