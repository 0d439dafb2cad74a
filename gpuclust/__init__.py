"""Exact, fast clustering on CUDA cards and CPUs.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuclust.public import HOMES, RELEASE

if TYPE_CHECKING:
    from gpuclust.cluster.centroids.batch import kmeans_batch as kmeans_batch
    from gpuclust.cluster.centroids.isodata import ISODATA as ISODATA
    from gpuclust.cluster.centroids.kmeans import KMeans as KMeans
    from gpuclust.cluster.centroids.prototypes import KPrototypes as KPrototypes
    from gpuclust.cluster.density.dbscan import DBSCAN as DBSCAN
    from gpuclust.cluster.density.hdbscan import HDBSCAN as HDBSCAN
    from gpuclust.cluster.density.mean_shift import MeanShift as MeanShift
    from gpuclust.cluster.density.optics import OPTICS as OPTICS
    from gpuclust.cluster.grid.clique import CLIQUE as CLIQUE
    from gpuclust.cluster.grid.wave_cluster import WaveCluster as WaveCluster
    from gpuclust.cluster.hierarchy.agglomerative import Agglomerative as Agglomerative
    from gpuclust.cluster.hierarchy.agglomerative import linkage as linkage
    from gpuclust.cluster.hierarchy.birch import Birch as Birch
    from gpuclust.cluster.hierarchy.chameleon import Chameleon as Chameleon
    from gpuclust.cluster.hierarchy.connected import AgglomerativeClustering as AgglomerativeClustering
    from gpuclust.cluster.hierarchy.cure import CURE as CURE
    from gpuclust.cluster.hierarchy.diana import DIANA as DIANA
    from gpuclust.cluster.hierarchy.rock import ROCK as ROCK
    from gpuclust.cluster.medoids.clara import CLARA as CLARA
    from gpuclust.cluster.medoids.clarans import CLARANS as CLARANS
    from gpuclust.cluster.medoids.pam import PAM as PAM
    from gpuclust.cluster.mixtures.fuzzy import FuzzyCMeans as FuzzyCMeans
    from gpuclust.cluster.mixtures.gaussian_mixture import GaussianMixture as GaussianMixture
    from gpuclust.cluster.mixtures.som import SOM as SOM
    from gpuclust.cluster.selection.choose_k import choose_k as choose_k
    from gpuclust.cluster.selection.stability import stability as stability
    from gpuclust.cluster.threshold.leader import Leader as Leader
    from gpuclust.cluster.threshold.maxmin import MaxMin as MaxMin
    from gpuclust.data.inputs import stream as stream
    from gpuclust.graph.cuts import cut as cut
    from gpuclust.graph.newick import newick as newick
    from gpuclust.graph.ordering import order_leaves as order_leaves
    from gpuclust.io.models import load as load
    from gpuclust.io.models import save as save
    from gpuclust.io.scenes import open_scene as open_scene
    from gpuclust.measures.agreement import compare as compare
    from gpuclust.measures.distances import cdist as cdist
    from gpuclust.measures.distances import pdist as pdist
    from gpuclust.measures.mahalanobis import mahalanobis as mahalanobis
    from gpuclust.measures.neighbors import neighbors as neighbors
    from gpuclust.measures.neighbors import pairs_within as pairs_within
    from gpuclust.measures.profiles import profile as profile
    from gpuclust.measures.scores import silhouette as silhouette
    from gpuclust.measures.scores import silhouette_samples as silhouette_samples
    from gpuclust.measures.scores import silhouette_score as silhouette_score
    from gpuclust.measures.scores import sse as sse
    from gpuclust.measures.signatures import Signatures as Signatures
    from gpuclust.outliers.local_factor import LocalOutlierFactor as LocalOutlierFactor
    from gpuclust.outliers.min_cov_det import MinCovDet as MinCovDet
    from gpuclust.outliers.neighbor_distance import NeighborDistance as NeighborDistance

__version__ = RELEASE
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")
    return getattr(import_module(f"gpuclust.{HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
