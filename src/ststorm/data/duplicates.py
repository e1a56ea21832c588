"""Find copies of one picture (resized or re-encoded) without tying together look-alikes."""

import hashlib
from collections.abc import Iterable
from itertools import chain

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.fft import dctn
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree

from ststorm.data.store import chunks

SIDE = 24  # of the thumbnails that are compared
NEIGHBOURS = 8
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Root-mean-square differences, in 8-bit levels. docs/data.md gives what they catch.
MAX_COARSE_DIFFERENCE = 3.0
MAX_DIFFERENCE = 7.0
# Fog has next to no detail, and what it has differs from shot to shot.
MIN_DETAIL = 0.75
MIN_DETAIL_CORRELATION = 0.9
# Another shot of the same scene differs a lot somewhere; a copy differs a little everywhere.
MAX_LOCAL_DIFFERENCE = 12.0


def find_duplicates(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """For each image, the first row that shows the same picture: its own if there is no other.

    Images come in blocks of uint8 [n, side, side, 3].
    """
    first_row: dict[bytes, int] = {}
    identical: list[int] = []
    small = bytearray()
    for image in chain.from_iterable(blocks):
        identical.append(first_row.setdefault(hashlib.sha256(image).digest(), len(identical)))
        small += Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()
    if not identical:
        return np.empty(0, int)
    thumbs = np.frombuffer(small, np.uint8).reshape(-1, SIDE, SIDE, 3)
    distinct = np.unique(identical)
    pictures = DisjointSet(distinct)
    for a, b in _close_pairs(thumbs, distinct):
        # Compare the two sets' representatives too, or a slow time-lapse would chain end to end.
        first, second = pictures[a], pictures[b]
        if first != second and _same_picture(thumbs[[first]], thumbs[[second]], slack=1.5)[0]:
            pictures.merge(a, b)
    earliest = np.arange(len(thumbs))
    for rows in pictures.subsets():
        earliest[list(rows)] = min(rows)
    return earliest[identical]


def _close_pairs(thumbs: np.ndarray, rows: np.ndarray) -> list[list[int]]:
    """Verified pairs, the closest first. A k-d tree on coarse patterns keeps this near linear."""
    keys = np.concatenate([_coarse_pattern(thumbs[part]) for part in chunks(rows, 4096)])
    distances, neighbours = KDTree(keys).query(
        keys, NEIGHBOURS + 1, eps=1, distance_upper_bound=2 * MAX_COARSE_DIFFERENCE, workers=-1
    )
    source, rank = np.nonzero(distances <= MAX_COARSE_DIFFERENCE)
    pairs = np.sort(np.stack([source, neighbours[source, rank]], axis=1), axis=1)
    pairs, where = np.unique(pairs, axis=0, return_index=True)
    pairs = rows[pairs[np.argsort(distances[source, rank][where], kind="stable")]]
    return [
        pair
        for part in chunks(pairs[pairs[:, 0] != pairs[:, 1]], 4096)
        for pair in part[_same_picture(thumbs[part[:, 0]], thumbs[part[:, 1]])].tolist()
    ]


def _coarse_pattern(thumbs: np.ndarray) -> np.ndarray:
    """The lowest frequencies, scaled so that distances are root-mean-square differences."""
    grey = dctn(thumbs @ LUMA, axes=(1, 2), norm="ortho")[:, :5, :5] / SIDE
    colour = thumbs.mean(axis=(1, 2), dtype=np.float32)
    tint = (colour - colour.mean(axis=1, keepdims=True)) / np.sqrt(3)
    return np.concatenate([grey.reshape(len(thumbs), -1), tint], axis=1)


def _same_picture(a: np.ndarray, b: np.ndarray, slack: float = 1.0) -> np.ndarray:
    """Pairwise, on uint8 [pairs, SIDE, SIDE, 3]."""
    difference = (a.astype(np.float32) - b) @ LUMA  # JPEG keeps brightness and smears colour
    overall = np.sqrt(np.square(difference).mean(axis=(1, 2)))
    local = np.abs(uniform_filter(difference, (1, 3, 3))).max(axis=(1, 2))
    coarse = np.linalg.norm(_coarse_pattern(a) - _coarse_pattern(b), axis=1)
    detail_a, detail_b = _detail(a), _detail(b)
    size_a, size_b = detail_a.std(axis=1), detail_b.std(axis=1)
    shared = (detail_a * detail_b).mean(axis=1)
    return (
        (coarse <= MAX_COARSE_DIFFERENCE * slack)
        & (overall <= MAX_DIFFERENCE * slack)
        & (local <= MAX_LOCAL_DIFFERENCE * slack)
        & (np.minimum(size_a, size_b) >= MIN_DETAIL)
        & (shared >= (1 - (1 - MIN_DETAIL_CORRELATION) * slack) * size_a * size_b)
    )


def _detail(thumbs: np.ndarray) -> np.ndarray:
    """What is left without smooth gradients, away from the border where those leave a trace."""
    grey = thumbs @ LUMA
    detail = (grey - uniform_filter(grey, (1, 5, 5)))[:, 2:-2, 2:-2].reshape(len(thumbs), -1)
    return detail - detail.mean(axis=1, keepdims=True)
