"""The table of methods: each name, and the module that defines its `METHOD`.

A module is imported only when its method is used, so that `--help` stays quick.
"""

METHOD_MODULES = {
    "kmeans": "streamclust.methods.centroids.kmeans",
    "kmedians": "streamclust.methods.medoids.kmedians",
    "pam": "streamclust.methods.medoids.pam",
    "clara": "streamclust.methods.medoids.clara",
    "clarans": "streamclust.methods.medoids.clarans",
    "agglomerative": "streamclust.methods.hierarchy.agglomerative",
    "diana": "streamclust.methods.hierarchy.diana",
    "gmm": "streamclust.methods.mixtures.gmm",
    "dbscan": "streamclust.methods.density.dbscan",
    "optics": "streamclust.methods.density.optics",
    "hdbscan": "streamclust.methods.density.hdbscan",
    "kmodes": "streamclust.methods.categorical.kmodes",
    "kprototypes": "streamclust.methods.categorical.kprototypes",
}
