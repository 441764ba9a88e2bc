"""Distribution functions, as both tails: each keeps its digits where it is small.

SciPy's cannot be called from cached machine code. The incomplete gamma and beta functions follow DiDonato and Morris
(1986, 1992), with Loader's (2000) saddle-point form of the leading factor, which has no difference of log-gammas.
"""

from math import erfc, exp, expm1, log, log1p, pi, sqrt

Tails = tuple[float, float]  # the probability below a point, and above it

_CONVERGED = 1e-16


def normal_tails(z: float) -> Tails:
    smaller = erfc(abs(z) / sqrt(2.0)) / 2
    return (smaller, 1 - smaller) if z < 0 else (1 - smaller, smaller)


def exponential_tails(x: float) -> Tails:
    return -expm1(-x), exp(-x)


def gamma_tails(shape: float, x: float) -> Tails:
    factor = exp(-_stirling_error(shape) - _deviance(shape, x)) / sqrt(2 * pi * shape)
    if x < shape + 1:
        total, term, n = 1.0, 1.0, shape
        while term > _CONVERGED * total * (1 - x / (n + 1)):
            n += 1
            term *= x / n
            total += term
        return factor * total, 1 - factor * total
    fraction = x - shape + 1
    convergent, n = (fraction, 0.0, 2.0), 0
    while abs(convergent[2] - 1) > 3 * _CONVERGED:
        n += 1
        convergent = _lentz(convergent, n * (shape - n), x - shape + 1 + 2 * n)
        fraction *= convergent[2]
    return 1 - factor * shape / fraction, factor * shape / fraction


def beta_tails(a: float, b: float, x: float, y: float) -> Tails:
    """`y` is 1 - x."""
    mirrored = (a + 1) * y < (b + 1) * x  # the fraction converges quickly below the mean
    if mirrored:
        a, b, x, y = b, a, y, x
    total, below_mean = a + b, a * y - b * x + 1
    exponent = _stirling_error(total) - _stirling_error(a) - _stirling_error(b)
    factor = exp(exponent - _deviance(a, total * x) - _deviance(b, total * y)) * sqrt(a * b / (2 * pi * total))
    fraction = a * below_mean / (a + 1)
    convergent, n = (fraction, 0.0, 2.0), 0
    while abs(convergent[2] - 1) > 3 * _CONVERGED:
        n += 1
        odd = a + (2 * n - 1)
        shared = n * (b - n) * x / odd
        top = (a + (n - 1)) * (total + (n - 1)) * x * shared / odd
        convergent = _lentz(convergent, top, n + shared + (a + n) * (below_mean + n * (1 + y)) / (odd + 2))
        fraction *= convergent[2]
    tail = factor / fraction
    return (1 - tail, tail) if mirrored else (tail, 1 - tail)


def _lentz(convergent: tuple[float, float, float], top: float, bottom: float) -> tuple[float, float, float]:
    """One more term of a continued fraction: the ratios of numerators and of denominators, and their product."""
    numerators, denominators = bottom + top / convergent[0], bottom + top * convergent[1]
    return numerators, 1 / denominators, numerators / denominators


def _stirling_error(n: float) -> float:
    """log(n!) less Stirling's approximation of it."""
    error = 0.0
    while n < 15:
        error += (n + 0.5) * log1p(1 / n) - 1
        n += 1
    square = 1 / (n * n)
    return error + (1 / 12 - (1 / 360 - (1 / 1260 - (1 / 1680 - square / 1188) * square) * square) * square) / n


def _deviance(n: float, mean: float) -> float:
    """n log(n / mean) + mean - n, by a series where its terms would cancel."""
    ratio = (n - mean) / (n + mean)
    if abs(ratio) > 0.25:
        return n * log(n / max(mean, 1e-290)) + mean - n
    total, term = (n - mean) * ratio, 2 * n * ratio
    for odd in range(3, 31, 2):
        term *= ratio * ratio
        total += term / odd
    return total
