"""One HTML page that needs no other file and no network."""

import base64
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined


def render(scores: pd.DataFrame, pictures: dict[str, bytes], **context: Any) -> str:
    environment = Environment(loader=PackageLoader("ststorm.report", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["points"] = lambda share: "" if pd.isna(share) else f"{100 * share:.1f}"
    test: dict[str, Any] = {}
    for row in scores[scores.subset == "test"].to_dict("records"):
        test.setdefault(row["task"], {}).setdefault(row["features"], {})[row["percent"]] = row
    sources = {name: f"data:image/png;base64,{base64.b64encode(png).decode()}" for name, png in pictures.items()}
    return environment.get_template("page.html").render(test=test, pictures=sources, **context)
