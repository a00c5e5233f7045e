"""`numpy.testing`, with assertions that read karray's arrays on any device."""

from numpy.testing import *

# jedi does not follow the line above.
from numpy.testing import assert_allclose as assert_allclose
from numpy.testing import assert_almost_equal as assert_almost_equal
from numpy.testing import assert_approx_equal as assert_approx_equal
from numpy.testing import assert_array_almost_equal as assert_array_almost_equal
from numpy.testing import assert_array_almost_equal_nulp as assert_array_almost_equal_nulp
from numpy.testing import assert_array_equal as assert_array_equal
from numpy.testing import assert_array_less as assert_array_less
from numpy.testing import assert_array_max_ulp as assert_array_max_ulp
from numpy.testing import assert_equal as assert_equal
from numpy.testing import assert_raises as assert_raises
