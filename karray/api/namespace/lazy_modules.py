"""The functions that the array class does not need itself. They load when one is first wanted."""

# These register their versions of NumPy's functions; `karray.fft` and `karray.linalg` name them.
import karray.api.linalg.decompositions
import karray.api.linalg.norms  # noqa: F401
from karray.api.creation.grids import *
from karray.api.creation.matrices import *
from karray.api.creation.r_c import *
from karray.api.creation.requirements import *
from karray.api.custom.applying import *
from karray.api.custom.kernels import *
from karray.api.custom.reduce_scan import *
from karray.api.custom.vectorize import *
from karray.api.indexing.choosing import *
from karray.api.indexing.coordinates import *
from karray.api.indexing.putting import *
from karray.api.linalg.contractions import *
from karray.api.manipulation.add_remove import *
from karray.api.manipulation.padding import *
from karray.api.manipulation.rearranging import *
from karray.api.manipulation.stride_tricks import *
from karray.api.math.differences import *
from karray.api.math.floats import *
from karray.api.math.interp_convolve import *
from karray.api.math.logic import *
from karray.api.math.type_tests import *
from karray.api.ndarray.files import *
from karray.api.sorting.sets import *
from karray.api.statistics.averages import *
from karray.api.statistics.bin_edges import *
from karray.api.statistics.histograms import *
from karray.api.statistics.nanfunctions import *
from karray.api.statistics.quantiles import *

_is_whole = True
