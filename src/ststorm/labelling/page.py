"""One page for labelling a table of suggestions, which needs no server and no network."""

import base64
import hashlib
import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from ststorm.data.decode import decode_whole

MAX_SIDE = 800  # of the copies inside the page; full-size viewing opens the file itself


def render_page(table: pd.DataFrame, tasks: dict[str, list[str]], root: Path, out: Path) -> str:
    """`table` is what was written to `out`, with paths under `root`. `tasks` holds each one's classes so far."""
    files = [root.resolve() / path for path in table.path]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        previews = list(pool.map(_inline, files))
    sheet = {
        "columns": list(table),
        "rows": table.to_dict("records"),
        "tasks": [{"name": name, "guess": guess_column(name, tasks), "classes": own} for name, own in tasks.items()],
        "originals": [quote(os.path.relpath(file, out.resolve().parent)) for file in files],
    }
    name = saved_name(table, out)
    environment = Environment(loader=PackageLoader("ststorm.labelling"), autoescape=True, undefined=StrictUndefined)
    # The browser keeps progress under `id`.
    sheet |= {"id": f"{_digest(str(root.resolve()))} {name}", "file": name, "previews": previews}
    return environment.get_template("page.html").render(sheet=sheet)


def saved_name(table: pd.DataFrame, out: Path) -> str:
    """Of the filled table that the page downloads. Each round's differs, so that an old one is not given again."""
    return f"{out.stem}-{_digest(table.to_json())}.csv"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def guess_column(task: str, tasks: dict[str, list[str]]) -> str:
    return f"{task}_guess" if len(tasks) > 1 or task == "guess" else "guess"


def _inline(file: Path) -> str:
    picture, buffer = decode_whole(file), io.BytesIO()
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    picture.save(buffer, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
