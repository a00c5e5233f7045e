"""Functions of `scipy.special` that fuse like any other operation. SciPy itself looks them up here.

They have SciPy's type rules and special values, and do not need it installed.
"""

from karray.api.math.special import FUNCTIONS as _FUNCTIONS
from karray.api.math.special import from_scipy as __getattr__  # noqa: F401

__all__ = [
    "entr",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammaln",
    "log_expit",
    "log_ndtr",
    "logit",
    "ndtr",
    "ndtri",
    "rel_entr",
    "xlog1py",
    "xlogy",
]

entr = _FUNCTIONS["entr"]
"""`-x * log(x)`, which is 0 at 0."""
erf = _FUNCTIONS["erf"]
"""The error function."""
erfc = _FUNCTIONS["erfc"]
"""`1 - erf(x)`, accurate for large `x`."""
erfinv = _FUNCTIONS["erfinv"]
"""The inverse of `erf`."""
expit = _FUNCTIONS["expit"]
"""The logistic function, `1 / (1 + exp(-x))`."""
gammaln = _FUNCTIONS["gammaln"]
"""The logarithm of the magnitude of the gamma function."""
log_expit = _FUNCTIONS["log_expit"]
"""`log(expit(x))`, accurate in both tails."""
log_ndtr = _FUNCTIONS["log_ndtr"]
"""`log(ndtr(x))`, accurate in both tails."""
logit = _FUNCTIONS["logit"]
"""`log(x / (1 - x))`, the inverse of `expit`."""
ndtr = _FUNCTIONS["ndtr"]
"""The chance that a standard normal value is below `x`."""
ndtri = _FUNCTIONS["ndtri"]
"""The inverse of `ndtr`."""
rel_entr = _FUNCTIONS["rel_entr"]
"""`x1 * log(x1 / x2)`, which is 0 where `x1` is."""
xlog1py = _FUNCTIONS["xlog1py"]
"""`x1 * log1p(x2)`, which is 0 where `x1` is."""
xlogy = _FUNCTIONS["xlogy"]
"""`x1 * log(x2)`, which is 0 where `x1` is."""
