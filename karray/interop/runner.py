"""`python -m karray run`: runs a script as `python script.py` would, on karray."""

import atexit
import builtins
import gc
import os
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from karray.interop import redirection
from karray.launch import events
from karray.launch.device import Device
from karray.settings import settings


def read(script: str) -> bytes:
    try:
        with open(script, "rb") as file:
            return file.read()
    except OSError as error:
        raise ValueError(f"cannot open the script {script!r}: {error.strerror}") from None


def run(source: bytes, argv: Sequence[str], device: Device, profile: bool) -> None:
    """Make this process the script's. `argv` starts with its path."""
    settings.device = os.environ["KARRAY_DEVICE"] = str(device)
    if profile:
        from karray.interop.line_profile import LineProfile

        lines = LineProfile()
        events.active.append(lines)
        atexit.register(lambda: print(lines, file=sys.stderr))
    path = os.path.join(os.getcwd(), argv[0])
    sys.argv[:] = argv
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    # What has loaded so far stays to the end, so no collection need look through it.
    gc.freeze()
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=path, __cached__=None, __builtins__=builtins)
    main.__loader__ = SourceFileLoader("__main__", path)
    redirection.install()
    # If `multiprocessing` is loaded, it has noted the former main module.
    sys.modules["__mp_main__"] = main
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))
    except BaseException as error:
        _report_from(error.__traceback__ and error.__traceback__.tb_next)
        raise


def _report_from(start: TracebackType | None) -> None:
    """Leave the runner's frames out when Python reports the exception that is on its way."""
    hook = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        sys.excepthook = hook
        hook(kind, error.with_traceback(start), start)

    sys.excepthook = report
