"""Checks SciPy's functions on the device named on the command line; `test_scipy.py` starts it."""

import sys

import numpy as np
from scipy import special, stats

import karray as ka
from tests.support import sample

CALLS = {
    "zscore": lambda a, b, axis: stats.zscore(a, axis),
    "skew": lambda a, b, axis: stats.skew(a, axis),
    "pearsonr": lambda a, b, axis: stats.pearsonr(a, a + b, axis=axis).statistic,
    "t-test": lambda a, b, axis: stats.ttest_ind(a, b, axis=axis).pvalue,
    "logsumexp": lambda a, b, axis: special.logsumexp(a, axis),
    "softmax": lambda a, b, axis: special.softmax(a, axis),
}


def main(device):
    a, b = sample((7, 20_001)), sample((7, 20_001), seed=1)
    x, y = (ka.array(each, device=device) for each in (a, b))
    for name, call in CALLS.items():
        with ka.profile() as profile:
            result = call(x, y, 1)
            ka.evaluate(result)
        assert result.device is x.device and profile.launches, name
        # No more than one number for each row, as in the p-values that `betainc` finds on the host.
        assert max((each.nbytes for each in profile.transfers), default=0) <= 8 * len(a), name
        assert not profile.fallbacks, name
        np.testing.assert_allclose(result, call(a, b, 1), rtol=1e-11, atol=1e-14, err_msg=name)
        print(name)


if __name__ == "__main__":
    main(*sys.argv[1:])
