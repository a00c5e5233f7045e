"""A plugin, `-p tests.portable`, that runs the tests as if nothing had been compiled."""

import sys
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader


class SourceOnly:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name.startswith("karray."):
            return FileFinder(path[0], (SourceFileLoader, SOURCE_SUFFIXES)).find_spec(name)
        return None


assert "karray" not in sys.modules
sys.meta_path.insert(0, SourceOnly)
