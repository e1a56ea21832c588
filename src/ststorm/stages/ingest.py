"""Decode the images once, read their labels, and audit both."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ststorm.audit.findings import data_findings, summary
from ststorm.audit.suites import check_data, require
from ststorm.config import Params
from ststorm.data.ingest import ingest
from ststorm.errors import InputError
from ststorm.progress import say
from ststorm.stages import files


def run(params: Params) -> dict[str, Any]:
    """Returns the params to write down, so that no later file changes where the labels come from."""
    for name in [] if params.data.labels == "auto" else params.data.labels:
        if Path(name).is_absolute() or ".." in Path(name).parts:  # DVC would not see it change
            raise InputError(f"data.labels: copy {name} into data/, and give its path from there")
    data = ingest(files.DATA, params.data, files.IMAGES, files.CACHE)
    findings = data_findings(data)
    say(f"Decoded {data.newly_decoded} new files.\n{summary(findings)}")
    checks = check_data(data.manifest, findings, params.data.max_unreadable, files.CACHE)
    files.write_json(files.INGEST / "audit.json", findings | {"checks": list(map(asdict, checks))})
    require(checks)
    data.manifest.to_parquet(files.MANIFEST)
    data.labels.to_parquet(files.LABELS, index=True)  # with no task, the index alone keeps the length
    data.columns.to_parquet(files.COLUMNS, index=True)
    return data.catalog.decisions(params.data)
