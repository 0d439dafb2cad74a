"""Rows, ways to cut them, and every use of them that must not depend on the cut."""

import numpy as np

import gpuclust

#: Uneven, with empty blocks first, in the middle and last. The block from 5,000 to 6,000 is all nodata.
CUTS = (0, 1, 700, 700, 5_000, 6_000, 17_001, 24_000)

#: For a LocalCluster. Even with no dashboard, a scheduler would take port 8787.
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


def scene(n=24_000, dtype=np.float32):
    """Five groups and a far one of three rows, over a fill value. Enough rows are left for k-means||."""
    rng = np.random.default_rng(0)
    rows = rng.uniform(100, 200, (5, 3))[rng.integers(5, size=n)] + rng.normal(0, 9, (n, 3))
    rows[far_rows(n)] += 30_000
    mask = rng.random(rows.shape) < 0.01
    mask[5 * n // 24 : n // 4], mask[far_rows(n)] = True, False
    return np.ma.MaskedArray(np.where(mask, 0, rows).astype(dtype), mask)


def far_rows(n=24_000):
    return [n // 3, n // 2, n - 1]


def weights(n=24_000):
    values = np.random.default_rng(1).uniform(0.5, 3, n)
    values[: n // 24] = 0
    return values


def blocks(X):
    return np.split(X, [cut * len(X) // CUTS[-1] for cut in CUTS])


def _fitted(name, k, weighted=False, **params):
    def use(X, backend="cpu", n=24_000):
        model = getattr(gpuclust, name)(k, backend=backend, **params)
        model.fit(X, **{"sample_weight": weights(n)} if weighted else {})
        shown = "labels_", "cluster_centers_", "inertia_", "n_iter_", "medoid_indices_", "representatives_"
        return {"predict": model.predict(X)} | {key: vars(model)[key] for key in shown if key in vars(model)}

    return use


def _measures(X, backend="cpu", n=24_000):
    labels = np.arange(n) % 4 - 1
    signatures = gpuclust.Signatures.from_labels(X, labels, backend=backend)
    model = gpuclust.KMeans(3, init=signatures.means, max_iter=2, backend=backend).fit(X)
    return {
        "covariances": signatures.covariances,
        "classes": signatures.classify(X, backend=backend),
        "from a model": gpuclust.Signatures.from_labels(X, model, backend=backend).means,
        "sse": gpuclust.sse(X, model.labels_, backend=backend),
        "distances": model.transform(X),
        "score": model.score(X, sample_weight=2.0),
    }


def _new_rows(X, backend="cpu", n=24_000):
    known = scene(240).compressed()[:300].reshape(-1, 3)
    models = gpuclust.PAM(3, metric="cityblock", random_state=0), gpuclust.Leader(40), gpuclust.MaxMin()
    return {repr(model): model.set_params(backend=backend).fit(known).predict(X) for model in models}


USES = {
    "kmeans": _fitted("KMeans", 6, random_state=0),
    "weighted": _fitted("KMeans", 6, weighted=True, init="random", n_init=2, max_iter=8, random_state=0),
    "cosine": _fitted("KMeans", 4, metric="cosine", init="maxmin", max_iter=8, random_state=0),
    "mahalanobis": _fitted("KMeans", 3, metric="mahalanobis", n_init=2, max_iter=4, random_state=0),
    "isodata": _fitted("ISODATA", 6, initial_clusters=2, max_iter=12, random_state=0),
    "birch": _fitted("Birch", 6, max_subclusters=200),
    "cure": _fitted("CURE", 5, sample_size=300, random_state=0),
    "clara": _fitted("CLARA", 5, n_samplings=2, sample_size=200, random_state=0),
    "measures": _measures,
    "new rows": _new_rows,
}


def assert_same_bits(found, expected):
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_array_equal(np.asarray(found[key]), np.asarray(value), err_msg=key, strict=True)
