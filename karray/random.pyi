"""NumPy's random streams as karray's arrays, and `DeviceGenerator`, whose draws fuse."""

# Draws are our arrays where NumPy's types say that they are its own.
# mypy: disable-error-code="misc, override"

from typing import Any

from numpy import random as _numpy

from karray.api.random.device_generator import DeviceGenerator as DeviceGenerator

BitGenerator = _numpy.BitGenerator
"""The base of the sources of random bits."""

class MT19937(_numpy.MT19937):
    """The Mersenne Twister, which `RandomState` uses."""

class PCG64(_numpy.PCG64):
    """The bit generator of `default_rng`."""

class PCG64DXSM(_numpy.PCG64DXSM):
    """PCG64 with a stronger output function, for very many streams."""

class Philox(_numpy.Philox):
    """A bit generator that encrypts a counter."""

class SFC64(_numpy.SFC64):
    """A small, fast, chaotic bit generator."""

class SeedSequence(_numpy.SeedSequence):
    """Makes states and independent child seeds of a seed."""

class _Draws:
    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        """Draws from the beta distribution."""
    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """Counts of successes in `n` trials of chance `p`."""
    def bytes(self, length: Any) -> Any:
        """Random bytes."""
    def chisquare(self, df: Any, size: Any = None) -> Any:
        """Draws from the chi-squared distribution."""
    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        """Vectors from the Dirichlet distribution."""
    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Draws from the exponential distribution of mean `scale`."""
    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Any:
        """Draws from the F distribution."""
    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        """Draws from the gamma distribution."""
    def geometric(self, p: Any, size: Any = None) -> Any:
        """Counts of trials up to the first success."""
    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Draws from the Gumbel distribution."""
    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        """Counts of good items in a sample without replacement."""
    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Draws from the Laplace distribution."""
    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Draws from the logistic distribution."""
    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        """Draws whose logarithms are normal."""
    def logseries(self, p: Any, size: Any = None) -> Any:
        """Draws from the logarithmic series distribution."""
    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        """Counts of each outcome in `n` trials."""
    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """Counts of failures before `n` successes."""
    def noncentral_chisquare(self, df: Any, nonc: Any, size: Any = None) -> Any:
        """Draws from the noncentral chi-squared distribution."""
    def noncentral_f(self, dfnum: Any, dfden: Any, nonc: Any, size: Any = None) -> Any:
        """Draws from the noncentral F distribution."""
    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Normal draws of mean `loc` and standard deviation `scale`."""
    def pareto(self, a: Any, size: Any = None) -> Any:
        """Draws from the Lomax distribution, which is Pareto's shifted to 0."""
    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        """Counts of events of mean `lam`."""
    def power(self, a: Any, size: Any = None) -> Any:
        """Draws from 0 to 1 with a density in proportion to `x ** (a - 1)`."""
    def rayleigh(self, scale: Any = 1.0, size: Any = None) -> Any:
        """Draws from the Rayleigh distribution."""
    def standard_cauchy(self, size: Any = None) -> Any:
        """Draws from the Cauchy distribution of scale 1."""
    def standard_t(self, df: Any, size: Any = None) -> Any:
        """Draws from Student's t distribution."""
    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        """Draws from a triangular distribution."""
    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Uniform draws from `low` up to `high`."""
    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Any:
        """Angles from the von Mises distribution."""
    def wald(self, mean: Any, scale: Any, size: Any = None) -> Any:
        """Draws from the inverse Gaussian distribution."""
    def weibull(self, a: Any, size: Any = None) -> Any:
        """Draws from the Weibull distribution."""
    def zipf(self, a: Any, size: Any = None) -> Any:
        """Draws from Zipf's distribution."""

class Generator(_Draws, _numpy.Generator):
    """NumPy's generator, whose draws are karray's arrays. Make one with `default_rng`."""

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: Any = True,
        p: Any = None,
        axis: Any = 0,
        shuffle: Any = True,
    ) -> Any:
        """Elements picked at random."""
    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = ..., endpoint: Any = False
    ) -> Any:
        """Integers from `low` up to `high`, or from 0 up to `low`."""
    def multivariate_hypergeometric(
        self, colors: Any, nsample: Any, size: Any = None, method: Any = "marginals"
    ) -> Any:
        """Counts of each colour in a sample without replacement."""
    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: Any = "warn",
        tol: Any = 1e-08,
        *,
        method: Any = "svd",
    ) -> Any:
        """Normal vectors of this mean and covariance."""
    def permutation(self, x: Any, axis: Any = 0) -> Any:
        """A shuffled copy, or a shuffled range."""
    def permuted(self, x: Any, *, axis: Any = None, out: Any = None) -> Any:
        """A copy in which each slice along `axis` is shuffled by itself."""
    def random(self, size: Any = None, dtype: Any = ..., out: Any = None) -> Any:
        """Uniform draws in [0, 1)."""
    def shuffle(self, x: Any, axis: Any = 0) -> Any:
        """Reorder in place."""
    def standard_exponential(
        self, size: Any = None, dtype: Any = ..., method: Any = "zig", out: Any = None
    ) -> Any:
        """Exponential draws of mean 1."""
    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = ..., out: Any = None
    ) -> Any:
        """Draws from the gamma distribution of scale 1."""
    def standard_normal(self, size: Any = None, dtype: Any = ..., out: Any = None) -> Any:
        """Normal draws of mean 0 and standard deviation 1."""
    def spawn(self, n_children: int) -> list[Generator]:
        """New generators that are independent of this one, and of its other children."""
    @property
    def bit_generator(self) -> BitGenerator:
        """The source of the random bits."""

class RandomState(_Draws, _numpy.RandomState):
    """NumPy's legacy generator, whose draws are karray's arrays."""

    def choice(self, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
        """Elements picked at random."""
    def multivariate_normal(
        self, mean: Any, cov: Any, size: Any = None, check_valid: Any = "warn", tol: Any = 1e-08
    ) -> Any:
        """Normal vectors of this mean and covariance."""
    def permutation(self, x: Any) -> Any:
        """A shuffled copy, or a shuffled range."""
    def rand(self, *args: Any) -> Any:
        """Uniform draws in [0, 1), of the shape that the arguments give."""
    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = ...) -> Any:
        """Integers from `low` up to `high`, or from 0 up to `low`."""
    def randn(self, *args: Any) -> Any:
        """Standard normal draws, of the shape that the arguments give."""
    def random(self, size: Any = None) -> Any:
        """Uniform draws in [0, 1)."""
    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        """The deprecated form of `randint` that includes `high`."""
    def random_sample(self, size: Any = None) -> Any:
        """Uniform draws in [0, 1)."""
    def seed(self, seed: Any = None) -> Any:
        """Start the stream afresh from a seed."""
    def get_state(self, legacy: Any = True) -> Any:
        """The state of the stream."""
    def set_state(self, state: Any) -> Any:
        """Continue from what `get_state` returned."""
    def shuffle(self, x: Any) -> Any:
        """Reorder in place."""
    def standard_exponential(self, size: Any = None) -> Any:
        """Exponential draws of mean 1."""
    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        """Draws from the gamma distribution of scale 1."""
    def standard_normal(self, size: Any = None) -> Any:
        """Normal draws of mean 0 and standard deviation 1."""
    def tomaxint(self, size: Any = None) -> Any:
        """Integers from 0 to the greatest of C's `long`."""

def default_rng(seed: Any = None) -> Generator:
    """A generator with NumPy's stream for this seed. Given a generator, it continues that one."""

_state: RandomState
beta = _state.beta
binomial = _state.binomial
bytes = _state.bytes
chisquare = _state.chisquare
choice = _state.choice
dirichlet = _state.dirichlet
exponential = _state.exponential
f = _state.f
gamma = _state.gamma
geometric = _state.geometric
get_state = _state.get_state
gumbel = _state.gumbel
hypergeometric = _state.hypergeometric
laplace = _state.laplace
logistic = _state.logistic
lognormal = _state.lognormal
logseries = _state.logseries
multinomial = _state.multinomial
multivariate_normal = _state.multivariate_normal
negative_binomial = _state.negative_binomial
noncentral_chisquare = _state.noncentral_chisquare
noncentral_f = _state.noncentral_f
normal = _state.normal
pareto = _state.pareto
permutation = _state.permutation
poisson = _state.poisson
power = _state.power
rand = _state.rand
randint = _state.randint
randn = _state.randn
random = _state.random
random_integers = _state.random_integers
random_sample = _state.random_sample
rayleigh = _state.rayleigh
seed = _state.seed
set_state = _state.set_state
shuffle = _state.shuffle
standard_cauchy = _state.standard_cauchy
standard_exponential = _state.standard_exponential
standard_gamma = _state.standard_gamma
standard_normal = _state.standard_normal
standard_t = _state.standard_t
triangular = _state.triangular
uniform = _state.uniform
vonmises = _state.vonmises
wald = _state.wald
weibull = _state.weibull
zipf = _state.zipf
ranf = _state.random_sample
sample = _state.random_sample

def get_bit_generator() -> BitGenerator:
    """The source of bits of this module's functions."""

def set_bit_generator(bitgen: BitGenerator) -> None:
    """Give this module's functions another source of bits."""
