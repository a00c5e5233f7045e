"""A pytest plugin under which NumPy's own test files get karray when they import NumPy."""

import builtins

pytest_plugins = ["tests.suites.outside"]

_import = builtins.__import__


def _redirected(name, globals=None, locals=None, fromlist=(), level=0):
    """NumPy's private modules, which some of its tests use, remain its own."""
    in_test = "/tests/test_" in ((globals or {}).get("__file__") or "")
    if in_test and not level and name.partition(".")[0] == "numpy":
        if "._" not in name:
            name = name.replace("numpy", "karray", 1)
        elif fromlist:
            return _Public(_import(name, globals, locals, fromlist))
    return _import(name, globals, locals, fromlist, level)


class _Public:
    """A private module of NumPy's, whose public functions are karray's."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        value = getattr(self._module, name)
        is_public = name[0] != "_" and getattr(_import("numpy"), name, None) is value
        return getattr(_import("karray"), name) if is_public else value


builtins.__import__ = _redirected
