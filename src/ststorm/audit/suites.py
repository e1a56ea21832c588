"""The Great Expectations suites that guard the manifest and the splits."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Memory

from ststorm.audit.findings import EXAMPLES, PROBLEMS, Findings
from ststorm.data.splits import SPLITS
from ststorm.errors import InputError

Expectations = dict[str, tuple[str, dict[str, Any]]]  # by what its failure means: each one's name and arguments


@dataclass
class Check:
    suite: str
    failure: str  # what it means if the check does not pass
    passed: bool
    blocks: bool  # whether failing it stops the pipeline


def _validate(
    name: str, table: pd.DataFrame, expectations: Expectations, cache: Path | None, blocks: bool = True
) -> list[Check]:
    """With a `cache`, a table that was checked before does not wait seconds for Great Expectations to load."""
    passed = Memory(cache, verbose=0).cache(_run_suite, ignore=["table"])(name, table, _digest(table), expectations)
    return [Check(name, failure, passed[failure], blocks) for failure in expectations]


def _digest(table: pd.DataFrame) -> bytes:
    return hashlib.sha256(pd.util.hash_pandas_object(table).to_numpy()).digest()


def _run_suite(name: str, table: pd.DataFrame, digest: bytes, expectations: Expectations) -> dict[str, bool]:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    source = context.data_sources.add_pandas(name).add_dataframe_asset(name)
    batch = source.add_batch_definition_whole_dataframe(name).get_batch({"dataframe": table})
    suite = [
        getattr(gx.expectations, kind)(**arguments, meta={"failure": failure})
        for failure, (kind, arguments) in expectations.items()
    ]
    results = batch.validate(gx.ExpectationSuite(name, suite)).results
    return {result.expectation_config.meta["failure"]: bool(result.success) for result in results}


def check_data(
    manifest: pd.DataFrame, findings: Findings, max_unreadable: float, cache: Path | None = None
) -> list[Check]:
    files = pd.DataFrame({"readable": [1] * findings["images"] + [0] * findings["skipped"]})
    too_many = (
        f"{findings['skipped']} of {len(files)} files are unreadable, more than "
        "data.max_unreadable "
        f"({max_unreadable:.0%}): {'; '.join(findings['skipped_files'][:EXAMPLES])}"
    )
    readable = {"column": "readable", "value_set": [1], "mostly": 1 - max_unreadable}
    sound: Expectations = {
        # An empty table would pass every other expectation.
        "no image is readable": ("ExpectTableRowCountToBeBetween", {"min_value": 1}),
        "a file is listed twice": ("ExpectColumnValuesToBeUnique", {"column": "path"}),
        "an image has no hash": ("ExpectColumnValuesToNotBeNull", {"column": "sha"}),
    }
    advice = ("conflicting_labels", "rows_without_file", "rare_classes")
    found = pd.DataFrame({key: [int(bool(findings[key]))] for key in advice})
    return [
        *_validate("files", files, {too_many: ("ExpectColumnValuesToBeInSet", readable)}, cache),
        *_validate("manifest", manifest[["path", "sha"]], sound, cache),
        *_validate("labels", found, {PROBLEMS[key]: _at_most(key, 0) for key in advice}, cache, blocks=False),
    ]


def _at_most(column: str, limit: int) -> tuple[str, dict[str, Any]]:
    return "ExpectColumnMaxToBeBetween", {"column": column, "max_value": limit}


def check_splits(manifest: pd.DataFrame, splits: pd.DataFrame, cache: Path | None = None) -> list[Check]:
    used = manifest.assign(split=splits.split, unit=splits.unit)[splits.split.isin(SPLITS)]
    counts = used.assign(
        splits_of_picture=used.groupby("picture").split.transform("nunique"),
        splits_of_unit=used.groupby("unit").split.transform("nunique"),
        splits_of_group=used.groupby("group").split.transform("nunique").where(used.group != "", 1),
    )
    ties = ("picture", "group", "unit")
    expectations = {f"a {tie} lies in two splits": _at_most(f"splits_of_{tie}", 1) for tie in ties}
    return _validate("splits", counts.filter(like="splits_of_"), expectations, cache)


def require(checks: list[Check]) -> None:
    """Great Expectations does not raise by itself."""
    if failures := [check.failure for check in checks if check.blocks and not check.passed]:
        raise InputError("; ".join(failures))
