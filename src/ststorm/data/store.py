"""Arrays on disk by key, in shards that are written once and never changed.

A shard is `NAME.npy`, [records, ...], with `NAME.keys.npy`. New records go into new shards, so DVC stores only those.
Shards may differ in shape, and a picture may have several records, such as its tiles, each under its own key.
"""

import hashlib
import inspect
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

BLOCK = 1024  # records handled at a time
SHARD_BYTES = 2**26
KEY = np.dtype("S32")
ROWS = "rows.npy"  # the keys of a store's rows, in order


@dataclass(frozen=True)
class Store:
    """Some records of one shape, indexed like an array. They are read as needed, and never held in memory."""

    keys: np.ndarray
    files: np.ndarray  # each record's shard
    offsets: np.ndarray  # and where it begins there
    record_shape: tuple[int, ...]
    dtype: np.dtype

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.record_shape

    def __getitem__(self, rows: Any) -> np.ndarray:
        """Read, not mapped: mapped pages would count as this process's memory."""
        files, offsets = np.atleast_1d(self.files[rows]), np.atleast_1d(self.offsets[rows])
        records = np.empty((len(files), *self.record_shape), self.dtype)
        record_bytes = self.dtype.itemsize * math.prod(self.record_shape)
        # Records that follow one another in a shard take one read.
        is_first = np.ones(len(files), bool)
        is_first[1:] = (np.diff(offsets) != record_bytes) | (files[1:] != files[:-1])
        for start, stop in pairwise([*np.flatnonzero(is_first).tolist(), len(files)]):
            descriptor = os.open(files[start], os.O_RDONLY)
            size = os.preadv(descriptor, [records[start:stop].data], offsets[start])
            os.close(descriptor)
            if size < record_bytes * (stop - start):
                raise OSError(f"{files[start]} is cut short: delete its folder, and run `dvc repro`")
        return records[0] if isinstance(rows, int | np.integer) else records

    def take(self, rows: np.ndarray) -> Self:
        """Those rows as a store, without reading them."""
        return replace(self, keys=self.keys[rows], files=self.files[rows], offsets=self.offsets[rows])

    def followed_by(self, other: Store) -> Self:
        keys = np.concatenate([self.keys, other.keys])
        files = np.concatenate([self.files, other.files])
        return replace(self, keys=keys, files=files, offsets=np.concatenate([self.offsets, other.offsets]))


type Records = Store | np.ndarray


class Shards:
    """The folder that holds them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def lacking(self, keys: np.ndarray) -> np.ndarray:
        """The places in `keys` of the records that are not here yet, each once."""
        distinct, places = np.unique(keys, return_index=True)
        known = np.concatenate([np.empty(0, KEY), *self._contents().values()])
        return np.sort(places[~np.isin(distinct, known)])

    def append(self, blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        """Blocks of keys and their records. Shards that were finished survive an interruption."""
        waiting: list[tuple[np.ndarray, np.ndarray]] = []
        size = 0
        for keys, records in blocks:
            waiting.append((keys, records))
            size += records.nbytes
            if size >= SHARD_BYTES:
                self._write(waiting)
                waiting, size = [], 0
        if size:
            self._write(waiting)

    def select(self, keys: np.ndarray, partial: bool = False) -> Store:
        """If `partial`, some keys may be absent, and their rows cannot be read."""
        files, offsets = np.full(len(keys), None, object), np.zeros(len(keys), np.int64)
        shape, dtype = (1, 1, 3), np.dtype(np.uint8)
        for file, (rows, places) in self._locate(keys).items():
            if len(rows):
                shard = np.load(file, mmap_mode="r")
                files[rows], offsets[rows] = str(file), shard.offset + places * shard[0].nbytes
                shape, dtype = shard.shape[1:], shard.dtype
        if not (partial or files.all()):
            raise OSError(f"{self.folder} is incomplete: run `dvc checkout` or `dvc pull`")
        return Store(keys, files, offsets, shape, dtype)

    def read(self, keys: np.ndarray) -> np.ndarray:
        """Whole shards at a time, which is far quicker than a `Store` for many small records."""
        located = self._locate(keys).items()
        rows = np.concatenate([rows for _, (rows, _) in located])
        return np.concatenate([np.load(file)[places] for file, (_, places) in located])[rows.argsort()]

    def keep(self, keys: np.ndarray) -> Store:
        """Make these the rows that `open_store` gives. A shard that is mostly out of use is replaced."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for file, (_, places) in self._locate(keys).items():
            own, used = np.load(_keys_file(file)), np.unique(places)
            if 2 * len(used) < len(own):
                self.append([(own[used], np.load(file)[used])])
                _keys_file(file).unlink()
                file.unlink()
        _save(self.folder / ROWS, keys)
        return self.select(keys)

    def _contents(self) -> dict[Path, np.ndarray]:
        listings = sorted(self.folder.glob("*.keys.npy"))
        return {path.with_name(path.name.replace(".keys", "")): np.load(path) for path in listings}

    def _locate(self, keys: np.ndarray) -> dict[Path, tuple[np.ndarray, np.ndarray]]:
        """For each shard, the rows of `keys` that it holds, and their places in it."""
        contents = self._contents()
        if not contents:
            return {}
        known = np.concatenate(list(contents.values()))
        order = known.argsort(kind="stable")
        found = order[np.searchsorted(known, keys, sorter=order).clip(max=len(known) - 1)]
        rows = np.flatnonzero(known[found] == keys)
        rows = rows[found[rows].argsort(kind="stable")]
        starts = np.cumsum([0, *map(len, contents.values())])
        by_shard = np.split(rows, np.searchsorted(found[rows], starts[1:-1]))
        return {file: (own, found[own] - start) for file, own, start in zip(contents, by_shard, starts, strict=False)}

    def _write(self, blocks: list[tuple[np.ndarray, np.ndarray]]) -> None:
        keys, records = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / f"{hashlib.sha256(keys.tobytes()).hexdigest()[:16]}.npy"
        _save(file, np.ascontiguousarray(records))
        _save(_keys_file(file), keys)  # last, since a shard counts once its keys are there


def open_store(folder: Path) -> Store:
    return Shards(folder).select(np.load(folder / ROWS))


@contextmanager
def spilled(made: Iterable[np.ndarray]) -> Iterator[Store]:
    """Blocks of records as a temporary store, for working data that would outgrow memory."""
    count = 0

    def numbered() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        nonlocal count
        for records in made:
            yield np.arange(count, count + len(records)).astype(KEY), records
            count += len(records)

    with tempfile.TemporaryDirectory() as folder:
        shards = Shards(Path(folder))
        shards.append(numbered())
        yield shards.select(np.arange(count).astype(KEY))


def summarise(images: Records, summary: Callable[[np.ndarray], np.ndarray], cache: Path | None) -> np.ndarray:
    """A small record of each image. With a `cache`, `summary` sees only the images that it has not seen before."""
    if not (cache and isinstance(images, Store)):
        return np.concatenate([summary(block) for block in blocks(images)])
    code = hashlib.sha256(Path(inspect.getfile(summary)).read_bytes()).hexdigest()[:16]
    shards = Shards(cache / f"{summary.__name__.strip('_')}-{code}")
    lacking = images.take(shards.lacking(images.keys))
    if len(lacking):
        shards.append([(lacking.keys, summarise(lacking, summary, None))])
    return shards.read(images.keys)


def derive_keys(recipe: str, *sources: Iterable[str | bytes]) -> np.ndarray:
    """A key for each thing that `recipe` makes of one item from each of `sources`."""
    salt = hashlib.sha256(recipe.encode()).digest()
    keys = []
    for items in zip(*sources, strict=True):
        parts = [item if isinstance(item, bytes) else item.encode() for item in items]
        keys.append(hashlib.sha256(salt + b"/".join(parts)).hexdigest()[: KEY.itemsize])
    return np.array(keys, KEY)


def blocks(records: Records) -> Iterator[np.ndarray]:
    size = max(1, min(BLOCK, SHARD_BYTES // math.prod(records.shape[1:])))
    for start in range(0, len(records), size):
        yield records[start : start + size]


def chunks(rows: Any, size: int) -> list:
    """Consecutive slices of a list, an array or a tensor."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _keys_file(shard: Path) -> Path:
    return shard.with_suffix(".keys.npy")


def _save(path: Path, array: np.ndarray) -> None:
    draft = path.with_name(f".{os.getpid()}.draft.npy")  # another experiment may be writing the same shard
    np.save(draft, array)
    draft.replace(path)
