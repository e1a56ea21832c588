"""Looking into a feature space: nearest neighbours, and a flat map."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.preprocessing import normalize, scale


def directions(features: np.ndarray) -> np.ndarray:
    return normalize(scale(features.astype(float)))


def nearest(unit: np.ndarray, queries: int, count: int) -> np.ndarray:
    """For each of the first `queries` rows, the places of the nearest among the other rows."""
    return queries + (-unit[:queries] @ unit[queries:].T).argsort(axis=1, kind="stable")[:, :count]


def flat_map(unit: np.ndarray) -> np.ndarray:
    """[images, 2], by t-SNE."""
    reduced = PCA(min(30, *unit.shape), random_state=0).fit_transform(unit)
    return TSNE(perplexity=min(20, len(unit) / 4), max_iter=400, init="random", random_state=0).fit_transform(reduced)
