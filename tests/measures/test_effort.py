"""Jobs that would take too long are refused, with a remedy, and those that would not are let through."""

import numpy as np
import pytest

from gpuclust import CLARA, CLARANS, CURE, DIANA, PAM, Agglomerative, cdist, linkage, pdist, silhouette
from gpuclust.cluster.medoids.candidates import require_passes
from gpuclust.cluster.medoids.pam import EAGER_PASSES
from gpuclust.measures.effort import check_centers, require_time
from gpuclust.space import as_space


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("GPUCLUST_BACKEND", "cpu")
    monkeypatch.delenv("GPUCLUST_MAX_HOURS", raising=False)


def noise(n, d):
    return np.random.default_rng(0).standard_normal((n, d), np.float32)


@pytest.mark.parametrize(
    ("job", "shape", "remedy"),
    [
        (PAM().fit, (1_000_000, 2), "Use CLARA"),
        (PAM(100, method="classic").fit, (200_000, 2), "Use CLARA"),
        (PAM(n_init=10_000_000).fit, (5_000, 2), "Use CLARA"),
        (CLARANS(50).fit, (1_000_000, 2), "max_neighbors"),
        (CLARA(sample_size=1_000_000).fit, (1_000_000, 2), "sample_size"),
        (lambda X: silhouette(X, np.arange(len(X)) % 2), (3_000_000, 16), "random sample"),
    ],
)
def test_many_rows(job, shape, remedy):
    with pytest.raises(ValueError, match=rf"would take [\d.,]+ (hours|days) or more.*{remedy}"):
        job(noise(*shape))


@pytest.mark.parametrize(
    "job",
    [
        *(each(2, metric="dtw").fit for each in (PAM, CLARA, CLARANS, DIANA)),
        *(Agglomerative(linkage=method, metric="dtw").fit for method in ("single", "average")),
        lambda X: cdist(X, metric="dtw"),
        lambda X: pdist(X, "dtw"),
        lambda X: silhouette(X, X[:, 0] > 0, "dtw"),
    ],
)
def test_long_series(job, monkeypatch):
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "1e-4")  # As much as 7e9 terms, and a pair takes 6e6.
    with pytest.raises(ValueError, match=r"would take.*radius"):
        job(noise(100, 2_000))


@pytest.mark.parametrize("method", ["single", "ward", "centroid"])
def test_a_linkage_is_judged_by_what_a_tree_can_prune(method, monkeypatch):
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "1e-6")  # 7e7 terms.
    with pytest.raises(ValueError, match=r"linkage of 5,000 distinct rows would take.*Birch"):
        linkage(noise(5_000, 32), method)
    assert len(linkage(noise(5_000, 2), method)) == 4_999
    assert len(linkage(noise(5_000, 32) / 100 + noise(100, 32).repeat(50, axis=0), method)) == 4_999


def test_more_threads_allow_more_unless_memory_sets_the_pace(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    items = as_space(noise(1_000_000, 2))
    require_time(items, 10_000_000**2, "A silhouette", "")
    with pytest.raises(ValueError, match="would take"):
        require_passes(items, items.n, EAGER_PASSES, "PAM", "")


def test_jobs_of_minutes_are_let_through():
    items = as_space(noise(200_000, 16))
    require_passes(items, items.n, EAGER_PASSES, "PAM", "")
    require_time(items, 1_000_000**2, "A silhouette", "")
    series = as_space(noise(2, 200_000), "dtw", {"radius": 100})
    require_time(series, 1_000**2, "DTW in a band", "")


def test_the_limit_can_be_moved(monkeypatch):
    X = noise(300, 2)
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "0")
    with pytest.raises(ValueError, match="GPUCLUST_MAX_HOURS=inf"):
        pdist(X)
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "inf")
    require_time(as_space(X), 1e30, "Any job", "")
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "never")
    with pytest.raises(ValueError, match="must be a number"):
        pdist(X)


def test_a_default_threshold_must_leave_clusters(monkeypatch):
    apart = as_space(noise(5_000, 64))
    with pytest.raises(ValueError, match="default theta would make about 5,000 clusters"):
        check_centers(apart, 5, "theta", default=True)
    check_centers(apart, 5, "theta", default=False)
    groups = as_space(noise(5_000, 64) / 100 + noise(250, 64).repeat(20, axis=0))
    check_centers(groups, 5, "theta", default=True)
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "1e-6")
    with pytest.raises(ValueError, match=r"about 5,000 centres.*larger theta"):
        check_centers(apart, 5, "theta", default=False)


def test_a_large_sample_of_cure(monkeypatch):
    monkeypatch.setenv("GPUCLUST_MAX_HOURS", "1e-6")
    with pytest.raises(ValueError, match=r"CURE on a sample of .* would take.*Lower sample_size"):
        CURE(sample_size=20_000).fit(noise(20_000, 2))
