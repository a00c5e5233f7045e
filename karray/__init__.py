"""NumPy code as fused, generated kernels, on every CPU core or any vendor's GPU."""

from typing import TYPE_CHECKING

from karray import special as special
from karray.api.arrays import *
from karray.api.conversion import *
from karray.api.creation import *
from karray.api.cumulative import *
from karray.api.dtypes import *
from karray.api.elementwise import *
from karray.api.elementwise import BY_NUMPY_NAME as _UFUNCS
from karray.api.exchange import *
from karray.api.flat import *
from karray.api.gathering import *
from karray.api.generalized import OURS as _GENERALIZED
from karray.api.inspection import *
from karray.api.joining import *
from karray.api.manipulation import *
from karray.api.namespace import complete_on_demand as _complete_on_demand
from karray.api.namespace_info import *
from karray.api.pickles import _unpickle_array as _unpickle_array
from karray.api.products import *
from karray.api.ranges import *
from karray.api.searching import *
from karray.api.sorting import *
from karray.api.statistics import *
from karray.api.ufuncs import *
from karray.interop.hooks import install as _install_hooks
from karray.launch.device import _unpickle_device as _unpickle_device

__version__ = "0.2.0"
__array_api_version__ = "2025.12"

globals().update(_UFUNCS | {each.__name__: each for each in _GENERALIZED.values()})

if TYPE_CHECKING:
    # jedi ignores `__all__`, and would take these for internal names that the stars bring.
    from numpy import core as core
    from numpy import dtypes as dtypes
    from numpy import record as record

    from karray import fft as fft
    from karray import linalg as linalg
    from karray import random as random
    from karray import testing as testing
    from karray.api.extras import *
    from karray.api.run_time_aliases import *
    from karray.api.run_time_names import *
else:
    del TYPE_CHECKING
    _complete_on_demand(globals())

_install_hooks()
