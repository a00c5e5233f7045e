"""`ka.install` and `%load_ext karray`. The runner, which lies above, is loaded only for them."""

import importlib
import sys
from collections.abc import Iterable
from typing import Any

from karray.launch.device import DeviceLike

__all__ = ["install", "load_ipython_extension"]


def install(device: DeviceLike | None = None, include: Iterable[str] = ()) -> None:
    """Do what `python -m karray run` does, for the modules and cells that come after this call.

    `device` becomes the default device. `include` names installed packages that get karray too,
    and that have not been imported yet. It cannot be undone.
    """
    include = [include] if isinstance(include, str) else list(include)
    included = importlib.import_module("karray.runner.ownership").included
    for package in include:
        if package in sys.modules and package not in included:
            raise ValueError(f"{package} has been imported with NumPy already; include it earlier")
    importlib.import_module("karray.runner.redirection").install(device, include)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        importlib.import_module("karray.runner.notebook").extend(shell)


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext karray`."""
    install()
