"""Prices a book of options with one function, under NumPy and under karray."""

import time

import numpy

import karray


def call_prices(np, spot, strike, years, rate=0.02, volatility=0.3):
    """Black and Scholes' formula, with a logistic approximation of the normal distribution."""
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    d2 = d1 - spread
    n1, n2 = (1 / (1 + np.exp(-d * (1.5976 + 0.070566 * d * d))) for d in (d1, d2))
    return spot * n1 - strike * np.exp(-rate * years) * n2


def book_value(np, book):
    arrays = [np.array(column) for column in book]
    for call in ("first call", "second call"):
        start = time.perf_counter()
        # float() needs the value, so the deferred work runs inside the timing.
        value = float(call_prices(np, *arrays).sum())
        milliseconds = 1000 * (time.perf_counter() - start)
        print(f"{np.__name__:>6}, {call:<11} {milliseconds:7.1f} ms   value {value:,.4f}")
    return value


rng = numpy.random.default_rng(0)
book = [rng.uniform(low, high, 10_000_000) for low, high in ((50, 150), (50, 150), (0.1, 3))]
numpy.testing.assert_allclose(book_value(karray, book), book_value(numpy, book), rtol=1e-12)
