"""Decode the images once, read their labels, and audit both."""

from dataclasses import asdict

from ststorm.audit.findings import data_findings, summary
from ststorm.audit.suites import check_data, require
from ststorm.config import Params
from ststorm.data.ingest import ingest
from ststorm.progress import say
from ststorm.stages import files


def run(params: Params) -> None:
    data = ingest(files.DATA, params.data, files.decode_cache())
    findings = data_findings(data)
    say(f"Decoded {data.cache.newly_decoded} new files.\n{summary(findings)}")
    checks = check_data(data.manifest, findings, params.data.max_unreadable)
    files.write_json(files.INGEST / "audit.json", findings | {"checks": list(map(asdict, checks))})
    require(checks)
    data.manifest.to_parquet(files.MANIFEST)
    data.labels.to_parquet(files.LABELS, index=True)  # with no task, the index alone keeps the length
    data.write_store(files.IMAGES)
