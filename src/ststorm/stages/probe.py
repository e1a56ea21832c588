"""Score every feature set with few and with all labels, and save the best model."""

import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from ststorm.config import Params
from ststorm.data.store import open_store
from ststorm.encoders.features import FeatureSets
from ststorm.evaluation import wording
from ststorm.evaluation.assembly import assemble
from ststorm.evaluation.disentanglement import disentanglement_table
from ststorm.evaluation.outcomes import held_out_predictions, verdict
from ststorm.evaluation.protocol import Benchmark, evaluate
from ststorm.evaluation.selection import select_heads
from ststorm.evaluation.stored import open_baselines, open_features
from ststorm.evaluation.tables import OWN_FEATURES, headlines
from ststorm.inference import provenance
from ststorm.inference.readout import write_readout
from ststorm.origin import origin
from ststorm.progress import say
from ststorm.stages import files


def run(params: Params) -> None:
    benchmark, probe = Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS), params.probe
    sets = open_features(files.EMBED) | open_baselines(files.BASELINES)
    scores = evaluate(sets, benchmark, probe)
    files.write_records(files.PROBE / "scores.json", scores)
    files.write_json(files.METRICS / "probe.json", headlines(scores, "test"))
    files.write_json(files.METRICS / "validation.json", headlines(scores, "validation"))
    table = disentanglement_table(sets, benchmark, scores, pd.read_parquet(files.MANIFEST).domain, probe)
    files.write_records(files.PROBE / "disentanglement.json", table)
    _show(scores)
    _save_model(params, sets, benchmark)


def _show(scores: pd.DataFrame) -> None:
    validation = scores[scores.subset == "validation"]
    if len(validation):
        shown = validation.pivot_table("macro_f1", ["task", "features"], "percent", sort=False)
        say(f"Validation macro-F1 by per cent of labels:\n{shown.to_string(float_format='%.3f')}")


def _save_model(params: Params, sets: FeatureSets, benchmark: Benchmark) -> None:
    splits = benchmark.splits
    prefix, selected = select_heads(sets, benchmark, params.probe, params.partition.seed)
    own: FeatureSets = {name: sets[prefix + name] for name in OWN_FEATURES if name in sets}
    facts = origin(Path()) | files.read_json(files.EMBED / "settings.json") | {"method": params.method}
    description, readout = assemble(params, own, selected, splits, **facts)
    fitted = [each.fitted.rows for each in selected.values()]
    trained_on = provenance.record(splits, fitted, open_store(files.IMAGES), files.CACHE)
    shutil.copyfile(files.ENCODERS[prefix], files.fresh(files.MODEL / "encoder.safetensors"))
    shutil.copyfile(files.STYLIZER, files.MODEL / "stylizer.safetensors")
    write_readout(files.MODEL, description, readout, trained_on)

    verdicts: dict[str, Any] = dict.fromkeys(benchmark.labels)  # None for a task with no head
    estimates = {}
    files.CONFUSIONS.mkdir(exist_ok=True)
    for number, task in enumerate(benchmark.labels):
        if task in selected:
            verdicts[task] = verdict(selected[task], prefix, sets, splits.is_cut.to_numpy())
            predictions = held_out_predictions(selected[task])
            predictions.to_parquet(files.predictions(number))
            files.write_records(files.confusion(number, task), predictions[predictions.scored][["actual", "predicted"]])
            if estimate := verdicts[task]["estimate"]:
                estimates[task] = {name: round(value, 4) for name, value in estimate.items()}
        say(" ".join(wording.about_score(task, verdicts[task])))
    files.write_json(files.PROBE / "verdicts.json", verdicts)
    files.write_json(files.METRICS / "model.json", estimates)
    if not verdicts:
        say("No labels yet, so outputs/model can only embed, search and stylize. Next: ststorm suggest")
