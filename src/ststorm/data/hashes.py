"""Files' hashes, remembered so that an unchanged file is not read again."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ststorm.data.decode import UnreadableImage, check_file_size
from ststorm.data.store import chunks
from ststorm.progress import track

FILES_PER_TASK = 256


def md5(path: Path | str) -> str:
    """As DVC names a file."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def sha(path: Path | str) -> str:
    """As the manifest names an image."""
    check_file_size(Path(path))
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(2**16):  # file_digest's own buffer costs more than a small file
            digest.update(block)
    return digest.hexdigest()[:32]


def hash_files(
    files: Sequence[str], digest: Callable[[str], str], cache: Path | None
) -> tuple[dict[int, str], dict[int, str]]:
    """By place in `files`: each one's hash, and why any other cannot be read."""
    before = json.loads(cache.read_bytes()) if cache and cache.exists() else {}
    stamps, hashes, failures = dict[int, str](), dict[int, str](), dict[int, str]()

    def attempt(place: int, work: Callable[[str], str], results: dict[int, str]) -> None:
        try:
            results[place] = work(files[place])
        except (OSError, UnreadableImage) as error:
            failures[place] = getattr(error, "strerror", None) or str(error)

    def read(places: list[int]) -> None:
        for place in places:
            attempt(place, digest, hashes)

    for place in range(len(files)):
        attempt(place, _stamp, stamps)
    hashes |= {place: before[stamp] for place, stamp in stamps.items() if stamp in before}
    parts = chunks([place for place in stamps if place not in hashes], FILES_PER_TASK)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(track(pool.map(read, parts), len(parts), "reading"))
    if cache and parts:
        cache.parent.mkdir(parents=True, exist_ok=True)
        draft = cache.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps({stamps[place]: found for place, found in hashes.items()}))
        draft.replace(cache)
    return dict(sorted(hashes.items())), failures


def _stamp(path: str) -> str:
    """A copy can keep the old modification time, but not the old change time."""
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {path}"
