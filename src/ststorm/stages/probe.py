"""Score every feature set with few and with all labels, and save the best model."""

import pandas as pd
from safetensors.torch import load_file

from ststorm.config import Params
from ststorm.evaluation.disentanglement import disentanglement_table
from ststorm.evaluation.features import feature_sets
from ststorm.evaluation.protocol import Benchmark, evaluate
from ststorm.evaluation.tables import choose_features, headlines
from ststorm.inference.model import Model
from ststorm.progress import say
from ststorm.stages import files
from ststorm.training.weights import load_network


def run(params: Params) -> None:
    benchmark = Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS)
    features = {prefix: load_file(files.EMBED / path.name) for prefix, path in files.ENCODERS.items()}
    sets = feature_sets(features[""], params.probe) | feature_sets(features["untrained_"], params.probe, "untrained_")
    sets |= {name: [values] for name, values in load_file(files.BASELINES).items()}
    scores, heads = evaluate(sets, benchmark, params.probe)
    files.write_records(files.PROBE / "scores.json", scores)
    files.write_json(files.METRICS / "probe.json", headlines(scores, "test"))
    files.write_json(files.METRICS / "validation.json", headlines(scores, "validation"))
    table = disentanglement_table(sets, benchmark, scores, pd.read_parquet(files.MANIFEST).domain, params.probe)
    files.write_records(files.PROBE / "disentanglement.json", table)

    prefix, winners = choose_features(scores)
    chosen = {task: (name, heads[task, prefix + name]) for task, name in winners.items()}
    encoder, data = load_network(files.ENCODERS[prefix]), params.data
    model = Model(encoder, data.image_size, data.margins, params.probe, chosen)
    model.save(files.MODEL)
    files.write_json(files.PROBE / "chosen.json", {task: prefix + name for task, name in winners.items()})

    for number, (task, guesses) in enumerate(model.classify(features[prefix]).items()):
        rows, _ = benchmark.subsets(task, len(guesses))["test"]
        pairs = pd.DataFrame({"actual": benchmark.names(task)[rows], "predicted": guesses[rows]})
        files.write_records(files.confusion(number, task), pairs)
    if model.heads:
        shown = scores[scores.subset == "validation"].pivot_table(
            "macro_f1", ["task", "features"], "percent", sort=False
        )
        say(f"Validation macro-F1 by per cent of labels:\n{shown.to_string(float_format='%.3f')}")
        if prefix:
            say("Pretraining did not help on validation data, so outputs/model holds the encoder as it started.")
    else:
        say("No labels, so nothing is scored; outputs/model holds the encoder alone.")
