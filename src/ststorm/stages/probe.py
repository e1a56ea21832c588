"""Score every feature set with few and with all labels, and save the best model."""

from pathlib import Path

import pandas as pd
from safetensors.torch import load_file

from ststorm.config import Params
from ststorm.evaluation.disentanglement import disentanglement_table
from ststorm.evaluation.features import FeatureSets, feature_sets
from ststorm.evaluation.outcomes import held_out_predictions, verdict
from ststorm.evaluation.protocol import Benchmark, evaluate
from ststorm.evaluation.tables import OWN_FEATURES, choose_features, headlines
from ststorm.inference.assembly import assemble
from ststorm.inference.saved import SavedModel
from ststorm.origin import origin
from ststorm.progress import say
from ststorm.stages import files
from ststorm.training.weights import load_network


def run(params: Params) -> None:
    benchmark, probe = Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS), params.probe
    sets: FeatureSets = {}
    for prefix, path in files.ENCODERS.items():
        sets |= feature_sets(load_file(files.EMBED / path.name), probe.style_features, probe.token_weights, prefix)
    sets |= {name: [values] for name, values in load_file(files.BASELINES).items()}
    scores, heads = evaluate(sets, benchmark, probe)
    files.write_records(files.PROBE / "scores.json", scores)
    files.write_json(files.METRICS / "probe.json", headlines(scores, "test"))
    files.write_json(files.METRICS / "validation.json", headlines(scores, "validation"))
    table = disentanglement_table(sets, benchmark, scores, pd.read_parquet(files.MANIFEST).domain, probe)
    files.write_records(files.PROBE / "disentanglement.json", table)

    prefix, winners = choose_features(scores)
    own: FeatureSets = {name: sets[prefix + name] for name in OWN_FEATURES if name in sets}
    chosen = {task: (name, heads[task, prefix + name]) for task, name in winners.items()}
    facts = origin(Path()) | files.read_json(files.EMBED / "settings.json") | {"method": params.method}
    description, readout = assemble(params, own, chosen, benchmark, **facts)
    SavedModel(description, load_network(files.ENCODERS[prefix]), readout, load_network(files.STYLIZER)).save(
        files.MODEL
    )

    verdicts = {task: verdict(task, prefix + name, scores, sets, heads, benchmark) for task, name in winners.items()}
    files.write_json(files.PROBE / "verdicts.json", verdicts)
    for number, (task, (name, head)) in enumerate(chosen.items()):
        predictions = held_out_predictions(head, own[name], task, benchmark)
        predictions.to_parquet(files.fresh(files.predictions(number)))
        pairs = predictions.loc[predictions.split == "test", ["actual", "predicted"]]
        files.write_records(files.confusion(number, task), pairs)
    _summarise(scores, prefix)


def _summarise(scores: pd.DataFrame, prefix: str) -> None:
    if scores.empty:
        return say("No labels, so nothing is scored; outputs/model can embed, search and stylize.")
    shown = scores[scores.subset == "validation"].pivot_table("macro_f1", ["task", "features"], "percent", sort=False)
    say(f"Validation macro-F1 by per cent of labels:\n{shown.to_string(float_format='%.3f')}")
    if prefix:
        say("Pretraining did not help on validation data, so outputs/model holds the encoder as it started.")
    return None
