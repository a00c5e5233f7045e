"""Functions of `scipy.special` that fuse like any other operation. SciPy itself looks them up here.

They have SciPy's type rules and special values, and do not need it installed.
"""

from karray.api.special import FUNCTIONS as _FUNCTIONS
from karray.api.special import from_scipy as __getattr__  # noqa: F401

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
erf = _FUNCTIONS["erf"]
erfc = _FUNCTIONS["erfc"]
erfinv = _FUNCTIONS["erfinv"]
expit = _FUNCTIONS["expit"]
gammaln = _FUNCTIONS["gammaln"]
log_expit = _FUNCTIONS["log_expit"]
log_ndtr = _FUNCTIONS["log_ndtr"]
logit = _FUNCTIONS["logit"]
ndtr = _FUNCTIONS["ndtr"]
ndtri = _FUNCTIONS["ndtri"]
rel_entr = _FUNCTIONS["rel_entr"]
xlog1py = _FUNCTIONS["xlog1py"]
xlogy = _FUNCTIONS["xlogy"]
