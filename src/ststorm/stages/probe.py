"""Score every feature set with few and with all labels, and save the best model."""

from pathlib import Path
from typing import Any

import pandas as pd

from ststorm.config import Params
from ststorm.encoders.features import FeatureSets
from ststorm.evaluation import wording
from ststorm.evaluation.disentanglement import disentanglement_table
from ststorm.evaluation.outcomes import held_out_predictions, verdict
from ststorm.evaluation.protocol import Benchmark, evaluate
from ststorm.evaluation.stored import open_baselines
from ststorm.evaluation.tables import SPOT_FEATURES, headlines
from ststorm.hardware import Hardware
from ststorm.origin import origin
from ststorm.progress import say
from ststorm.stages import files
from ststorm.stages.candidates import probed_features, write_model
from ststorm.stages.choosing import best_candidate


def run(params: Params) -> None:
    benchmark, probe = Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS), params.probe
    every = probed_features() | open_baselines(files.BASELINES)
    sets = {name: parts for name, parts in every.items() if name not in SPOT_FEATURES}  # the papers have none
    scores = evaluate(sets, benchmark, probe)
    files.write_records(files.PROBE / "scores.json", scores)
    files.write_json(files.METRICS / "probe.json", headlines(scores, "test"))
    files.write_json(files.METRICS / "validation.json", headlines(scores, "validation"))
    table = disentanglement_table(sets, benchmark, scores, pd.read_parquet(files.MANIFEST).domain, probe)
    files.write_records(files.PROBE / "disentanglement.json", table)
    _show(scores)
    _save_model(params, every, benchmark)


def _show(scores: pd.DataFrame) -> None:
    validation = scores[scores.subset == "validation"]
    if len(validation):
        shown = validation.pivot_table("macro_f1", ["task", "features"], "percent", sort=False)
        say(f"Validation macro-F1 by per cent of labels:\n{shown.to_string(float_format='%.3f')}")


def _save_model(params: Params, sets: FeatureSets, benchmark: Benchmark) -> None:
    facts = origin(Path()) | files.read_json(files.EMBED / "settings.json") | {"method": params.method}
    hardware = Hardware("auto", "fp32" if facts["precision"] == "fp32" else "auto")  # as `predict` will take
    candidate = best_candidate(params, sets, benchmark, hardware)
    splits, selected = benchmark.splits, candidate.selected
    write_model(files.MODEL, candidate, params, splits, hardware, facts)

    verdicts: dict[str, Any] = dict.fromkeys(benchmark.labels)  # None for a task with no head
    estimates = {}
    files.CONFUSIONS.mkdir(exist_ok=True)
    for number, task in enumerate(benchmark.labels):
        if task in selected:
            verdicts[task] = verdict(selected[task], sets, splits.is_cut.to_numpy(), params.probe)
            predictions = held_out_predictions(selected[task])
            predictions.to_parquet(files.predictions(number))
            files.write_records(files.confusion(number, task), predictions[predictions.scored][["actual", "predicted"]])
            if estimate := verdicts[task]["estimate"]:
                estimates[task] = {name: round(value, 4) for name, value in estimate.items()}
        say(" ".join(wording.about_score(task, verdicts[task]) + wording.about_screen(verdicts[task])))
    files.write_json(files.PROBE / "verdicts.json", verdicts)
    files.write_json(files.METRICS / "model.json", estimates)
    if not verdicts:
        say("No labels yet, so outputs/model can only embed, search and stylize. Next: ststorm suggest")
