"""Split the images, and draw the pseudo-domains and the label fractions."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from ststorm.audit.findings import summary
from ststorm.audit.split_findings import split_findings
from ststorm.audit.suites import check_splits, require
from ststorm.config import Params
from ststorm.data.fractions import draw_fractions
from ststorm.data.pseudo_domains import assign_pseudo_domains
from ststorm.data.splits import SPLITS, assign_splits, check_size, uniform
from ststorm.data.store import blocks, open_store
from ststorm.progress import say
from ststorm.stages import files

SAMPLE = 10_000  # images that are embedded whether or not they have labels
LEDGER = files.PARTITION / "ledger.parquet"  # last run's splits; DVC keeps it between runs


def run(params: Params) -> None:
    manifest, labels = pd.read_parquet(files.MANIFEST), pd.read_parquet(files.LABELS)
    partition = params.partition
    rules = partition.model_dump(mode="json", exclude={"pseudo_domains", "pseudo_domains_by", "label_draws", "retakes"})
    assigned = assign_splits(manifest, labels, pd.read_parquet(files.RETAKES), partition, _read_ledger(rules))
    splits, findings = assigned.table, split_findings(manifest, labels, assigned)
    say(summary(findings))
    check_size(splits)
    checks = check_splits(manifest, splits, files.CACHE)
    require(checks)

    # Pretraining depends on this file and the store alone, and no label can change either.
    rows = np.flatnonzero(splits.drawn == "train")
    domains = assign_pseudo_domains(manifest.iloc[rows], blocks(open_store(files.IMAGES).take(rows)), partition)
    pd.DataFrame({"row": rows, "pseudo_domain": domains}).to_parquet(files.fresh(files.PRETRAINING))

    splits["held_out"] = manifest.domain.where((splits.split == "test") & bool(partition.targets), "")
    splits["restyled"] = (splits.drawn == "test") | (splits.split == "test")
    splits["sampled"] = uniform(splits.sha, "sample") < SAMPLE / len(splits)
    splits.to_parquet(files.SPLITS)
    np.save(files.EMBEDDED, np.flatnonzero(splits.sampled | ((labels != "").any(axis=1) & splits.split.isin(SPLITS))))
    np.save(files.RESTYLED, np.flatnonzero(splits.restyled))
    draw_fractions(splits, labels, partition.label_draws, partition.seed).to_parquet(files.FRACTIONS)
    files.write_json(files.PARTITION / "audit.json", findings | {"checks": list(map(asdict, checks))})
    ledger = pd.DataFrame({"sha": splits.sha, "split": splits.drawn})[splits.drawn.isin(SPLITS)]
    ledger.attrs = rules
    ledger.to_parquet(LEDGER)


def _read_ledger(rules: dict) -> dict[str, str]:
    """Splits made under other rules are not binding."""
    if not LEDGER.exists():
        return {}
    ledger = pd.read_parquet(LEDGER)
    is_binding = rules.items() <= ledger.attrs.items()
    return dict(zip(ledger.sha, ledger.split, strict=True)) if is_binding else {}
