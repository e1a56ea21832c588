"""Probe the frozen encoder on other data sets, on stylized test images and on held-out domains."""

import pandas as pd

from ststorm.config import Params
from ststorm.evaluation.tables import headlines, score_table
from ststorm.stages import files


def run(params: Params) -> None:
    # Heads fitted by `probe` already scored the subsets that share its training labels.
    scores = score_table(files.read_json(files.PROBE / "scores.json"))
    shifted = [name for name in scores.subset.unique() if name not in ("validation", "test")]
    metrics = {name: headlines(scores, name) for name in shifted}
    for name in params.transfer.targets:
        from ststorm.stages.transfer_probes import probe_target  # with no target, PyTorch is not waited for

        own = probe_target(params, files.TARGETS / name)
        files.write_records(files.TRANSFER / "targets" / f"{name}.json", own)
        metrics[name] = headlines(own, "test")
    files.write_json(files.TRANSFER / "headlines.json", metrics)
    files.write_records(files.TRANSFER / "shortcut.json", _shortcut_curve(params, scores))


def _shortcut_curve(params: Params, scores: pd.DataFrame) -> pd.DataFrame:
    """HyGDL's diagnostic: content's clean and stylized accuracy on the last task, by epoch."""
    tasks = scores.task[scores.subset == "test"]
    if tasks.empty:
        return pd.DataFrame()
    full = scores[(scores.task == tasks.iloc[-1]) & (scores.percent == 100)]
    points = {0: full[full.features == "untrained_content"], params.train.epochs: full[full.features == "content"]}
    for snapshot in files.SNAPSHOTS.glob("*.safetensors"):
        from ststorm.stages.transfer_probes import probe_snapshot

        points[int(snapshot.stem)] = probe_snapshot(params, snapshot, tasks.iloc[-1])
    accuracies = {epoch: points[epoch].set_index("subset").accuracy for epoch in sorted(points)}
    return pd.DataFrame(
        [{"epoch": epoch, "clean": each["test"], "stylized": each["stylized"]} for epoch, each in accuracies.items()]
    )
