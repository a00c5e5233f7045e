"""`numpy.testing`, with assertions that read karray's arrays on any device."""

from numpy.testing import *
