"""The packed image store, and the cache that lets each file be decoded only once."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import PIL
from joblib import Parallel, delayed

from ststorm.data import decode as decoder
from ststorm.progress import track

CHUNK = 256  # files per task
FILES_THAT_REPAY_PROCESSES = 2000  # below this, threads finish before processes have started


def open_store(path: Path) -> np.ndarray:
    """uint8 [images, ..., side, side, 3], read from disk as needed."""
    return np.load(path, mmap_mode="r")


def read_blocks(path: Path, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Each block maps the store afresh, so that a pass over it does not stay in memory."""
    for part in chunks(rows, 4 * CHUNK):
        yield open_store(path)[part]


def write_store(path: Path, shape: tuple[int, ...], blocks: Iterable[np.ndarray]) -> None:
    """Stream `blocks` into a .npy file, so that memory does not grow with the data."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": shape}
        )
        for block in blocks:
            file.write(block.tobytes())


def chunks(rows: Sequence | np.ndarray, size: int) -> list:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class DecodeCache:
    """Decoded pixels by the hash of the file's bytes, so renaming or adding files costs nothing."""

    def __init__(self, folder: Path, side: int, margins: Sequence[float]) -> None:
        self.side, self.margins = side, margins
        recipe = f"{side} {list(margins)} {PIL.__version__} {Path(decoder.__file__).read_text()}"
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{hashlib.sha256(recipe.encode()).hexdigest()[:16]}.sqlite"

    def _connect(self) -> closing[sqlite3.Connection]:
        database = sqlite3.connect(self.path, timeout=600)
        database.execute("CREATE TABLE IF NOT EXISTS images (sha TEXT PRIMARY KEY, pixels BLOB)")
        return closing(database)

    def add(self, files: list[Path]) -> tuple[list[str | decoder.UnreadableImage], int]:
        """Each file's hash or why it is unreadable, and how many had to be decoded."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            parts = chunks(files, CHUNK)
            hashed = track(
                pool.map(lambda part: list(map(_hash, part)), parts), len(parts), "reading"
            )
            shas = [sha for part in hashed for sha in part]
        failures = {}
        with self._connect() as database:
            known = {sha for (sha,) in database.execute("SELECT sha FROM images")}
            new = {
                sha: file
                for sha, file in zip(shas, files, strict=True)
                if isinstance(sha, str) and sha not in known
            }
            # Small tasks keep both cores busy on a few large files, and memory low on large sides.
            tasks = chunks(
                list(new.items()), max(1, min(CHUNK, len(new) // 16, 2**24 // self.side**2))
            )
            workers = Parallel(
                -1,
                return_as="generator",
                prefer="processes" if len(new) > FILES_THAT_REPAY_PROCESSES else "threads",
            )
            work = delayed(partial(_decode_all, side=self.side, margins=self.margins))
            for results in track(workers(map(work, tasks)), len(tasks), "decoding"):
                failures |= {
                    sha: result for sha, result in results if not isinstance(result, bytes)
                }
                with database:
                    decoded = [pair for pair in results if isinstance(pair[1], bytes)]
                    database.executemany("INSERT OR IGNORE INTO images VALUES (?, ?)", decoded)
        return [failures.get(sha, sha) if isinstance(sha, str) else sha for sha in shas], len(
            new
        ) - len(failures)

    def read(self, shas: Sequence[str]) -> Iterator[np.ndarray]:
        """Blocks of uint8 [images, side, side, 3], in the order asked for."""
        with self._connect() as database:
            query = "SELECT pixels FROM images WHERE sha = ?"
            for part in chunks(shas, CHUNK):
                pixels = b"".join(database.execute(query, (sha,)).fetchone()[0] for sha in part)
                yield np.frombuffer(pixels, np.uint8).reshape(-1, self.side, self.side, 3)


def _hash(path: Path) -> str | decoder.UnreadableImage:
    try:
        decoder.check_file_size(path)
        with path.open("rb") as file:
            digest = hashlib.sha256()
            while block := file.read(2**16):
                digest.update(block)
        return digest.hexdigest()[:32]
    except OSError as error:
        return decoder.UnreadableImage(error.strerror)
    except decoder.UnreadableImage as error:
        return error


def _decode_all(
    files: list[tuple[str, Path]], side: int, margins: Sequence[float]
) -> list[tuple[str, bytes | decoder.UnreadableImage]]:
    results: list[tuple[str, bytes | decoder.UnreadableImage]] = []
    for sha, path in files:
        try:
            results.append((sha, decoder.decode(path, side, margins).tobytes()))
        except decoder.UnreadableImage as error:
            results.append((sha, error))
    return results
