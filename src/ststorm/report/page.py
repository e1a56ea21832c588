"""One HTML page that needs no other file and no network."""

import base64
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined


def render(**context: Any) -> str:
    environment = Environment(loader=PackageLoader("ststorm.report"), autoescape=True, undefined=StrictUndefined)
    environment.filters["points"] = lambda share: "" if pd.isna(share) else f"{100 * share:.1f}"
    environment.filters["inline"] = _inline
    return environment.get_template("page.html").render(**context)


def _inline(picture: bytes) -> str:
    kind = "svg+xml" if picture.startswith(b"<") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
