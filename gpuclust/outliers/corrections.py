"""What the covariance of the central rows is multiplied by, to estimate that of a normal distribution."""

import math

import numpy as np
from scipy.stats import chi2

#: Pison, Van Aelst and Willems (2002) simulated how far the estimate falls short in a small sample, when half
#: and when 7/8 of the rows are kept. These are their fitted (a, b), for raw and then reweighted estimates.
#: With one or two features the shortfall is exp(a) / n^b.
_FEW_FEATURES = {
    1: (
        ((0.262024211897096, 0.604756680630497), (-0.351584646688712, 1.01646567502486)),
        ((1.11098143415027, 1.5182890270453), (-0.66046776772861, 0.88939595831888)),
    ),
    2: (
        ((0.673292623522027, 0.691365864961895), (0.446537815635445, 1.06690782995919)),
        ((3.11101712909049, 1.91401056721863), (0.79473550581058, 1.10081930350091)),
    ),
}
#: With d features it is a / d^b at n = 2d², then at n = 3d², and a power of n that passes through both.
_AT_2, _AT_3 = (
    (
        ((1.42764571687802, 1.26263336932151), (0.455179464070565, 1.11192541278794)),
        ((1.02842572724793, 1.67659883081926), (0.544482443573914, 1.25994483222292)),
    ),
    (
        ((1.06141115981725, 1.28907991440387), (0.294241208320834, 1.09649329149811)),
        ((0.26800273450853, 1.35968562893582), (0.343791072183285, 1.25159004257133)),
    ),
)
#: The curves do not hold for the smallest samples, where they pass 1.
_MOST_SHORTFALL = 0.8


def consistency(d: int, share: float) -> float:
    """For the covariance of the innermost share of a normal distribution (Croux and Haesbroeck, 1999)."""
    return float(share / chi2.cdf(chi2.ppf(share, d), d + 2))


def small_sample(n: int, d: int, support: float, reweighted: bool) -> float:
    """For n rows, of which the raw estimate has the share `support`."""

    def shortfall(curve: int) -> float:
        if d <= 2:
            a, b = _FEW_FEATURES[d][reweighted][curve]
            return math.exp(a) / n**b
        first, second = (a / d**b for a, b in (_AT_2[reweighted][curve], _AT_3[reweighted][curve]))
        return first * (second / first) ** math.log(n / (2 * d * d), 1.5)

    at_support = np.interp(support, [0.5, 0.875, 1], [shortfall(0), shortfall(1), 0])
    return 1 / (1 - min(at_support, _MOST_SHORTFALL))
