"""Find copies of one picture (resized or re-encoded) without tying together look-alikes."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from scipy.fft import dctn
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree

from ststorm.data.store import Records, Store, chunks, spilled, summarise

SIDE = 48  # of the grey thumbnails that are compared
NEIGHBOURS = 8
PAIRS_PER_BLOCK = 128
SIGNATURE = np.dtype([("hash", "S16"), ("pattern", np.float32, 28)])
# Differences are in 8-bit levels. docs/splits.md gives what they catch.
MAX_COARSE_DIFFERENCE = 3.0  # root mean square
# Another shot, or another part with one small flaw, differs somewhere; a copy differs a little everywhere.
MAX_LOCAL_DIFFERENCE = 6.0
MAX_PEAK_TO_NOISE = 5.0
ROUNDING_NOISE = 0.3
# Fog has next to no detail, and what it has differs from shot to shot.
MIN_DETAIL = 0.75
MIN_DETAIL_CORRELATION = 0.9


def find_duplicates(images: Records, cache: Path | None = None) -> np.ndarray:
    """For each of uint8 [images, side, side, 3], the first row that shows the same picture, which may be its own."""
    if not len(images):
        return np.empty(0, int)
    signatures = summarise(images, _signatures, cache)
    _, first_rows, which = np.unique(signatures["hash"], return_index=True, return_inverse=True)
    distinct = np.sort(first_rows)
    candidates = distinct[_close_pairs(signatures["pattern"][distinct])]
    rows, places = np.unique(candidates, return_inverse=True)
    earliest = np.arange(len(images))
    with spilled(_greys(_shrink(images[part])) for part in chunks(rows, PAIRS_PER_BLOCK)) as thumbs:
        for copies in _pictures(thumbs, places.reshape(-1, 2)):
            earliest[rows[list(copies)]] = rows[min(copies)]
    return earliest[first_rows[which]]


def _signatures(images: np.ndarray) -> np.ndarray:
    small = _shrink(images)
    colours = np.array([thumb.reduce(SIDE).getpixel((0, 0)) for thumb in small], np.float32)
    signatures = np.empty(len(images), SIGNATURE)
    signatures["hash"] = [hashlib.sha256(image).digest()[:16] for image in images]
    signatures["pattern"] = _coarse_pattern(_greys(small), colours)
    return signatures


def _shrink(images: np.ndarray) -> list[Image.Image]:
    return [Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for image in images]


def _greys(small: list[Image.Image]) -> np.ndarray:
    return np.stack([np.asarray(thumb.convert("L")) for thumb in small])


def _close_pairs(patterns: np.ndarray) -> np.ndarray:
    """[pairs, 2], the closest first. A k-d tree keeps this near linear."""
    distances, neighbours = KDTree(patterns).query(
        patterns, NEIGHBOURS + 1, eps=1, distance_upper_bound=2 * MAX_COARSE_DIFFERENCE, workers=-1
    )
    source, rank = np.nonzero(distances <= MAX_COARSE_DIFFERENCE)
    pairs = np.sort(np.stack([source, neighbours[source, rank]], axis=1), axis=1)
    pairs, where = np.unique(pairs, axis=0, return_index=True)
    pairs = pairs[np.argsort(distances[source, rank][where], kind="stable")]
    return pairs[pairs[:, 0] != pairs[:, 1]]


def _pictures(thumbs: Store, candidates: np.ndarray) -> list[set[int]]:
    """The sets of `thumbs` that show one picture."""
    pictures = DisjointSet(range(len(thumbs)))
    for part in chunks(candidates, PAIRS_PER_BLOCK):
        for a, b in part[_same_picture(thumbs[part[:, 0]], thumbs[part[:, 1]])].tolist():
            # Compare the two sets' representatives too, or a slow time-lapse would chain end to end.
            first, second = pictures[a], pictures[b]
            if first != second and _same_picture(thumbs[[first]], thumbs[[second]], slack=1.5)[0]:
                pictures.merge(a, b)
    return pictures.subsets()


def _coarse_pattern(thumbs: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The lowest frequencies and the tint, scaled so that distances are root-mean-square differences."""
    grey = dctn(thumbs.astype(np.float32), axes=(1, 2), norm="ortho")[:, :5, :5] / SIDE
    tint = (colours - colours.mean(axis=1, keepdims=True)) / np.sqrt(3)
    return np.concatenate([grey.reshape(len(thumbs), -1), tint], axis=1)


def _same_picture(a: np.ndarray, b: np.ndarray, slack: float = 1.0) -> np.ndarray:
    """Pairwise, on uint8 [pairs, SIDE, SIDE]."""
    difference = uniform_filter(a.astype(np.float32) - b, (1, 2, 2))
    peak = np.abs(difference).max(axis=(1, 2))
    noise = np.sqrt(np.square(difference).mean(axis=(1, 2))) + ROUNDING_NOISE
    detail_a, detail_b = _detail(a), _detail(b)
    size_a, size_b = detail_a.std(axis=1), detail_b.std(axis=1)
    shared = (detail_a * detail_b).mean(axis=1)
    return (
        (peak <= MAX_LOCAL_DIFFERENCE * slack)
        & (peak <= MAX_PEAK_TO_NOISE * slack * noise)
        & (np.minimum(size_a, size_b) >= MIN_DETAIL)
        & (shared >= (1 - (1 - MIN_DETAIL_CORRELATION) * slack) * size_a * size_b)
    )


def _detail(thumbs: np.ndarray) -> np.ndarray:
    """What is left without smooth gradients, away from the border where those leave a trace."""
    grey = uniform_filter(thumbs.astype(np.float32), (1, 2, 2))
    detail = (grey - uniform_filter(grey, (1, 9, 9)))[:, 4:-4, 4:-4].reshape(len(thumbs), -1)
    return detail - detail.mean(axis=1, keepdims=True)
