"""Which module of `api.namespace.lazy_modules` has each name. One loads in 1 ms, and all in 25."""

import importlib
from typing import Any

_NAMES = {
    "creation.grids": "fromfunction geomspace indices logspace mgrid ogrid",
    "creation.matrices": "diag diagflat identity kron tri vander",
    "creation.r_c": "c_ r_",
    "creation.requirements": "asarray_chkfinite require",
    "custom.applying": "apply_along_axis apply_over_axes piecewise",
    "custom.kernels": "kernel",
    "custom.reduce_scan": "reduce scan",
    "custom.vectorize": "vectorize",
    "indexing.choosing": "choose select",
    "indexing.coordinates": """
        diag_indices diag_indices_from ix_ mask_indices ravel_multi_index tril_indices
        tril_indices_from triu_indices triu_indices_from unravel_index
    """,
    "indexing.putting": "copyto fill_diagonal place put put_along_axis putmask",
    "linalg.contractions": "einsum einsum_path",
    "manipulation.add_remove": "append delete insert trim_zeros",
    "manipulation.padding": "pad",
    "manipulation.rearranging": "diff meshgrid resize roll tile tril triu",
    "math.differences": "ediff1d gradient trapezoid",
    "math.floats": "angle fix nan_to_num real_if_close",
    "math.interp_convolve": "convolve correlate interp polyval sinc",
    "math.logic": "allclose array_equal array_equiv isclose iscomplex isneginf isposinf isreal",
    "math.type_tests": """
        common_type iscomplexobj isfortran isrealobj isscalar iterable min_scalar_type
    """,
    "ndarray.files": "load",
    "sorting.sets": """
        intersect1d isin setdiff1d setxor1d union1d unique unique_all unique_counts unique_inverse
        unique_values
    """,
    "statistics.averages": "average corrcoef cov ptp",
    "statistics.bin_edges": "digitize histogram_bin_edges",
    "statistics.histograms": "bincount histogram histogram2d histogramdd",
    "statistics.nanfunctions": """
        nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmin nanprod nanstd nansum nanvar
    """,
    "statistics.quantiles": "median nanmedian nanpercentile nanquantile percentile quantile",
}
HOMES = {name: f"karray.api.{home}" for home, names in _NAMES.items() for name in names.split()}


def load(name: str) -> Any:
    """The value of a name, or None if it has no home here.

    That is also so where a signal handler gets the half of a module that its thread has run so far.
    """
    if name not in HOMES:
        return None
    module = importlib.import_module(HOMES[name])
    return None if getattr(module.__spec__, "_initializing", False) else getattr(module, name)
