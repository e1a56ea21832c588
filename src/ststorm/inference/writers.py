"""Results as files, written a block at a time and put in place only when whole."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image, ImageDraw
from pyarrow.parquet import ParquetWriter

from ststorm.data.spreadsheets import write_csv
from ststorm.inference.inputs import Block, Item, read_blocks
from ststorm.inference.overwriting import replacing

THUMBNAIL, SHEET_COLUMNS = 192, 5


def write_table(path: Path, blocks: Iterable[pd.DataFrame], command: str) -> None:
    """As Parquet or as CSV, by the name. It replaces only what `command` wrote."""
    if path.suffix.lower() == ".parquet":
        return _write_parquet(path, (pa.Table.from_pandas(block, preserve_index=False) for block in blocks), command)
    with replacing(path, command) as draft:
        return write_csv(draft, blocks)


def _write_parquet(path: Path, tables: Iterator[pa.Table], command: str) -> None:
    first = next(tables)
    with replacing(path, command) as draft, ParquetWriter(draft, first.schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def write_embeddings(path: Path, blocks: Iterable[tuple[Block, np.ndarray]], count: int) -> None:
    """Parquet holds `path`, `features` and `error`. Beside a .npy, a CSV holds the other two."""
    if path.suffix.lower() == ".parquet":
        return _write_parquet(path, (_arrow(*pair) for pair in blocks), "embed")
    with replacing(path, "embed") as draft, draft.open("wb") as file:

        def rows() -> Iterator[pd.DataFrame]:
            for block, vectors in blocks:
                if file.tell() == 0:
                    header = {"descr": "<f4", "fortran_order": False, "shape": (count, vectors.shape[1])}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(vectors.tobytes())
                yield pd.DataFrame({"path": block.names, "error": block.errors})

        return write_table(path.with_suffix(".paths.csv"), rows(), "embed")


def _arrow(block: Block, vectors: np.ndarray) -> pa.Table:
    features = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"path": block.names, "features": features, "error": block.errors})


def contact_sheet(items: list[Item], captions: list[str]) -> Image.Image:
    (block,) = read_blocks(items, THUMBNAIL, (0, 0, 0, 0), len(items))
    columns, cell = min(SHEET_COLUMNS, len(items)), (THUMBNAIL + 8, THUMBNAIL + 30)
    sheet = Image.new("RGB", (columns * cell[0] + 8, -(-len(items) // columns) * cell[1] + 8), "white")
    for number, (pixels, caption) in enumerate(zip(block.pixels, captions, strict=True)):
        left, top = 8 + number % columns * cell[0], 8 + number // columns * cell[1]
        sheet.paste(Image.fromarray(pixels), (left, top))
        ImageDraw.Draw(sheet).text((left, top + THUMBNAIL + 3), caption, "black", font_size=14)
    return sheet
