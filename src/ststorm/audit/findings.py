"""What is in the data and what is wrong with it, as JSON and as text for people."""

from collections import defaultdict
from typing import Any

from ststorm.audit.split_findings import split_lines
from ststorm.data.ingest import Ingested
from ststorm.data.labels.catalog import Catalog

Findings = dict[str, Any]
RARE = 10  # images; with fewer, a class's test score rests on one or two
EXAMPLES = 5
LINES, WIDTH = 5, 200  # of each list in the summary


def data_findings(data: Ingested) -> Findings:
    manifest, labels, catalog = data.manifest, data.labels, data.catalog
    classes = {task: labels[task][labels[task] != ""].value_counts().sort_index().to_dict() for task in labels}
    repeated = manifest[manifest.picture.duplicated(keep=False)]
    conflicts = list(catalog.conflicts)
    for task in labels:
        known = repeated.assign(label=labels[task]).query("label != ''")
        for _, copies in known[known.groupby("picture").label.transform("nunique") > 1].groupby("picture"):
            conflicts.append(
                f"one picture, {task} differs: "
                + ", ".join(f"{row.path} is {row.label}" for row in copies.itertuples())
            )
    unused = unused_files(catalog) | ({"unreadable": list(data.skipped)} if data.skipped else {})
    return {
        "files": {"used": len(manifest) + catalog.tables_used, "left_out": sum(map(len, unused.values()))},
        "images": len(manifest),
        "skipped": len(data.skipped),
        "duplicates": int(manifest.picture.duplicated().sum()),
        "exact_duplicates": int(manifest.sha.duplicated().sum()),
        "unlabelled": int((labels == "").all(axis=1).sum()),
        "classes": classes,
        "masks": len(catalog.masks),
        "label_files": catalog.label_files,
        "group": catalog.group,
        "domain": catalog.domain,
        "skipped_files": [f"{path}: {cause}" for path, cause in data.skipped.items()],
        "unused_files": unused,
        "duplicate_sets": repeated.groupby("picture").path.agg(list).tolist(),
        "conflicting_labels": conflicts,
        "rows_without_file": catalog.rows_without_file,
        "rare_classes": [
            f"{task}: {name} ({count})"
            for task, counts in classes.items()
            for name, count in counts.items()
            if count < RARE
        ],
        "notes": catalog.notes,
    }


def unused_files(catalog: Catalog) -> dict[str, list[str]]:
    """The files that are neither samples nor label tables, by reason, the commonest first."""
    unused = defaultdict(list)
    for path, why in (dict.fromkeys(catalog.masks, "masks, which are not samples") | catalog.left_out).items():
        unused[why].append(path)
    return dict(sorted(unused.items(), key=lambda item: -len(item[1])))


PROBLEMS = {
    "skipped_files": "Unreadable files, skipped",
    "conflicting_labels": "Conflicting labels",
    "rows_without_file": "Label rows with no file",
    "rare_classes": f"Classes with fewer than {RARE} images",
    "left_out": "Images left out for being related to your held-out ones",
    "absent_classes": "Classes that only your test split has, and no model can learn",
    "unscorable_classes": "Classes in one unit alone, which cannot be scored",
}


def summary(findings: Findings) -> str:
    """Fits a screen, whatever the data; the JSON has the rest."""
    lines = _data_lines(findings) if "images" in findings else []
    if "splits" in findings:
        lines += split_lines(findings)
    for key, title in PROBLEMS.items():
        if items := findings.get(key):
            lines.append(clipped(f"{title} ({len(items)}): {'; '.join(items[:EXAMPLES])}"))
    return "\n".join(lines)


def _data_lines(findings: Findings) -> list[str]:
    files = findings["files"]
    lines = [
        f"{sum(files.values())} files: {files['used']} used, {files['left_out']} left out.",
        *unused_lines(findings["unused_files"]),
        f"{findings['images']} readable images; {findings['duplicates']} repeat another "
        f"({findings['exact_duplicates']} byte for byte) and stay in its split.",
        *_first([_task_line(task, counts) for task, counts in findings["classes"].items()], "tasks"),
    ]
    if not findings["classes"]:
        lines.append("No labels yet: `ststorm suggest` picks some to label. If folders are classes, set data.folders.")
    elif findings["unlabelled"]:
        lines.append(f"{findings['unlabelled']} images have no label.")
    roles = [f"The {role} column is {findings[role]}." for role in ("group", "domain") if findings[role]]
    return lines + [clipped(" ".join(roles))] * bool(roles) + note_lines(findings["notes"])


def _task_line(task: str, counts: dict[str, int]) -> str:
    return f"Task {task}, {len(counts)} classes: " + ", ".join(f"{name} {count}" for name, count in counts.items())


def unused_lines(unused: dict[str, list[str]]) -> list[str]:
    lines = [f"  {len(paths)} left out as {why}: {', '.join(paths[:3])}" for why, paths in unused.items()]
    return _first(lines, "reasons")


def note_lines(notes: list[str]) -> list[str]:
    """A file that was passed over matters least."""
    return _first(sorted(notes, key=lambda note: note.startswith("Not used")), "notes")


def _first(lines: list[str], what: str) -> list[str]:
    if len(lines) > LINES:
        lines = [*lines[: LINES - 1], f"... and {len(lines) - LINES + 1} more {what}; `ststorm audit --json` has all."]
    return list(map(clipped, lines))


def clipped(line: str) -> str:
    return line if len(line) <= WIDTH else line[: WIDTH - 3] + "..."
