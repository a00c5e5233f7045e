"""NumPy's random streams as karray's arrays, and `DeviceGenerator`, whose draws fuse."""

import numpy as _numpy

from karray.api.namespace.lazy_names import complete as _complete
from karray.api.random import generators as _generators
from karray.api.random.device_generator import DeviceGenerator
from karray.api.random.generators import default_rng

__all__ = ["DeviceGenerator", "default_rng"]

# Imported by name, these would hide from editors what `random.pyi` says of them.
for _class in _generators.CLASSES:
    globals()[_class.__name__] = _class
    __all__ += [_class.__name__]

for _name in set(_numpy.random.mtrand.__all__) - set(__all__):
    globals()[_name] = _generators.legacy_function(_name)
    globals()[_name].__qualname__ = _name

default_rng.__module__ = __name__

# Acting as a package lets this module have the submodules of `numpy.random`.
__path__: list[str] = []
_complete(globals(), _numpy.random)
