"""The functions that the array class does not need itself. They load when one is first wanted."""

# These register their versions of NumPy's functions; `karray.fft` and `karray.linalg` name them.
import karray.api.decompositions
import karray.api.fft
import karray.api.linalg
import karray.api.norms  # noqa: F401
from karray.api.averages import *
from karray.api.binning import *
from karray.api.calculus import *
from karray.api.choosing import *
from karray.api.classification import *
from karray.api.contractions import *
from karray.api.coordinates import *
from karray.api.editing import *
from karray.api.files import *
from karray.api.floats import *
from karray.api.folds import *
from karray.api.functional import *
from karray.api.grids import *
from karray.api.histograms import *
from karray.api.kernels import *
from karray.api.logic import *
from karray.api.matrices import *
from karray.api.nanfunctions import *
from karray.api.numerics import *
from karray.api.padding import *
from karray.api.putting import *
from karray.api.quantiles import *
from karray.api.rearranging import *
from karray.api.requirements import *
from karray.api.sets import *
from karray.api.shorthand import *
from karray.api.vectorize import *
from karray.api.windows import *

_is_whole = True
