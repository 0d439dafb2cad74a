"""The version, and the module of each public name. Any layer may read them without importing the top."""

RELEASE = "0.1.0"

HOMES = {
    "KMeans": "cluster.centroids.kmeans",
    "ISODATA": "cluster.centroids.isodata",
    "choose_k": "cluster.centroids.choose_k",
    "Leader": "cluster.threshold.leader",
    "MaxMin": "cluster.threshold.maxmin",
    "PAM": "cluster.medoids.pam",
    "CLARA": "cluster.medoids.clara",
    "CLARANS": "cluster.medoids.clarans",
    "Agglomerative": "cluster.hierarchy.agglomerative",
    "linkage": "cluster.hierarchy.agglomerative",
    "cut": "graph.cuts",
    "DIANA": "cluster.hierarchy.diana",
    "Birch": "cluster.hierarchy.birch",
    "CURE": "cluster.hierarchy.cure",
    "ROCK": "cluster.hierarchy.rock",
    "Chameleon": "cluster.hierarchy.chameleon",
    "cdist": "measures.distances",
    "pdist": "measures.distances",
    "neighbors": "measures.neighbors",
    "pairs_within": "measures.neighbors",
    "mahalanobis": "measures.mahalanobis",
    "Signatures": "measures.signatures",
    "sse": "measures.scores",
    "silhouette": "measures.scores",
    "stream": "data.inputs",
    "save": "io.models",
    "load": "io.models",
}
