"""Put files' pixels into a store, under keys that come from their bytes, so that each is decoded only once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from ststorm.data import decode as decoder
from ststorm.data.decode import UnreadableImage
from ststorm.data.hashes import hash_files, sha
from ststorm.data.store import Shards, Store, chunks, derive_keys
from ststorm.progress import track

FILES_THAT_REPAY_PROCESSES = 2000  # below this, threads finish before processes have started
FILES_PER_TASK, PIXELS_PER_TASK = 256, 2**24


@dataclass
class Decoded:
    """The readable files in order of content, so that renaming or moving one leaves the store as it is."""

    places: list[int]  # in the list of files
    shas: list[str]
    images: Store  # uint8 [images, side, side, 3]
    failures: dict[int, str]  # the other files' places, and why
    new: int  # how many had to be decoded


def decode_files(
    files: Sequence[str], folder: Path, side: int, margins: Sequence[float], cache: Path | None = None
) -> Decoded:
    shas, failures = hash_files(files, sha, cache and cache / "hashes.json")
    places = sorted(shas, key=shas.__getitem__)
    keys, shards = pixel_keys([shas[place] for place in places], side, margins), Shards(folder)
    lacking = shards.lacking(keys)
    causes: dict[bytes, str] = {}
    shards.append(_decode_all(keys[lacking], [files[places[row]] for row in lacking], side, margins, causes))
    failures |= {place: causes[key] for place, key in zip(places, keys, strict=True) if key in causes}
    is_readable = [place not in failures for place in places]
    readable = [place for place in places if place not in failures]
    images = shards.keep(keys[is_readable])
    return Decoded(readable, [shas[place] for place in readable], images, failures, len(lacking) - len(causes))


def pixel_keys(shas: Sequence[str], side: int, margins: Sequence[float]) -> np.ndarray:
    return derive_keys(f"{side} {list(map(float, margins))} {Path(decoder.__file__).read_text()}", shas)


def _decode_all(
    keys: np.ndarray, files: list[str], side: int, margins: Sequence[float], causes: dict[bytes, str]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of keys and pixels. What cannot be decoded goes into `causes`."""
    # Small tasks keep every core busy on a few large files, and memory low at large sides.
    size = max(1, min(FILES_PER_TASK, len(files) // 16, PIXELS_PER_TASK // side**2))
    kind = "processes" if len(files) > FILES_THAT_REPAY_PROCESSES else "threads"
    tasks = chunks(files, size)
    jobs = (delayed(_decode_some)(task, side, margins) for task in tasks)
    results = Parallel(-1, return_as="generator", prefer=kind)(jobs)
    for (pixels, failed), own in zip(track(results, len(tasks), "decoding"), chunks(keys, size), strict=True):
        causes |= {own[place]: cause for place, cause in failed.items()}
        yield np.delete(own, list(failed)), np.delete(pixels, list(failed), axis=0)


def _decode_some(files: list[str], side: int, margins: Sequence[float]) -> tuple[np.ndarray, dict[int, str]]:
    decoder.raise_pillows_limits()  # this may be a process of its own
    pixels, failed = np.zeros((len(files), side, side, 3), np.uint8), {}
    for place, file in enumerate(files):
        try:
            pixels[place] = decoder.decode(Path(file), side, margins)
        except UnreadableImage as error:
            failed[place] = str(error)
    return pixels, failed
