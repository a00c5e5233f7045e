"""A plugin, `-p tests.portable`, that runs the tests as if the C module had not been compiled."""

import sys

sys.modules["karray.api.base._native"] = None
