"""Runs the installed tests of scikit-learn and SciPy with gpuclust's names in place of theirs.

    python -m tests.substitution [a part of a module's name] [pytest's options]

It prints how many of the tests that reach gpuclust pass, and writes the others, each with its error, to
results/substitution.txt. docs/from-scikit-learn.md gives the reasons for those.
"""

import functools
import importlib
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from scipy._lib._array_api import xp_capabilities_table

import gpuclust

#: For each of their modules, the names that are replaced with ours of the same name.
REPLACED = {
    "sklearn.cluster": "KMeans AgglomerativeClustering Birch DBSCAN HDBSCAN OPTICS MeanShift",
    "sklearn.mixture": "GaussianMixture",
    "sklearn.neighbors": "LocalOutlierFactor",
    "sklearn.covariance": "MinCovDet",
    "sklearn.metrics.cluster": "silhouette_score silhouette_samples",
    "scipy.spatial.distance": "cdist pdist",
    "scipy.cluster.hierarchy": "linkage",
}
SUITES = [
    *(f"sklearn.cluster.tests.test_{name}" for name in ("k_means", "hierarchical", "birch", "dbscan")),
    *(f"sklearn.cluster.tests.test_{name}" for name in ("hdbscan", "optics", "mean_shift")),
    "sklearn.mixture.tests.test_gaussian_mixture",
    "sklearn.neighbors.tests.test_lof",
    "sklearn.covariance.tests.test_robust_covariance",
    "sklearn.metrics.cluster.tests.test_unsupervised",
    "scipy.spatial.tests.test_distance",
    "scipy.cluster.tests.test_hierarchy",
]


class Substitution:
    """A plugin of pytest. It notes which tests reach gpuclust, and how those end."""

    def __init__(self):
        self.reached, self.counts, self.failures = False, defaultdict(Counter), []

    def pytest_pycollect_makemodule(self):
        """Just before a test module is imported, and its lists of estimators are made."""
        for home, names in REPLACED.items():
            for name in names.split():
                module = importlib.import_module(home)
                if (theirs := getattr(module, name)) in xp_capabilities_table:  # SciPy's tests look this up.
                    xp_capabilities_table[self._ours(name)] = xp_capabilities_table[theirs]
                setattr(module, name, self._ours(name))

    @functools.cache  # noqa: B019  (There is one plugin.)
    def _ours(self, name):
        ours = getattr(gpuclust, name)
        if not isinstance(ours, type):
            return self._noted(ours)
        for method in "__init__", "fit":
            setattr(ours, method, self._noted(getattr(ours, method)))
        return ours

    def _noted(self, function):
        @functools.wraps(function)
        def noted(*arguments, **options):
            self.reached = True
            return function(*arguments, **options)

        return noted

    def pytest_runtest_setup(self, item):
        self.reached, self.suite = False, item.path.stem

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and self.reached and not report.skipped:
            self.counts[self.suite][report.outcome] += 1
            if report.failed:
                error = (
                    " ".join(report.longrepr.reprcrash.message.split())[:300]
                    if hasattr(report.longrepr, "reprcrash")
                    else ""
                )
                self.failures.append(f"{self.suite} {report.head_line}: {error}\n")


def main(arguments):
    part = arguments.pop(0) if arguments and not arguments[0].startswith("-") else ""
    plugin = Substitution()
    options = [
        "-c",
        Path(__file__).with_name("substitution.ini"),
        "-p",
        "no:cacheprovider",
        "-qq",
        "--tb=no",
        "-rE",
        "--disable-warnings",
    ]
    pytest.main(
        [*map(str, options), "--pyargs", *(suite for suite in SUITES if part in suite), *arguments], [plugin]
    )
    for suite, counts in {**plugin.counts, "all": sum(plugin.counts.values(), Counter())}.items():
        print(f"{suite}: {counts['passed']} of {counts.total()} pass")
    Path("results").mkdir(exist_ok=True)
    Path("results", "substitution.txt").write_text("".join(plugin.failures), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
