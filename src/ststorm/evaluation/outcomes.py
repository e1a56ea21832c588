"""What a saved head should score on new images, what that rests on, and what pretraining added."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from ststorm.config import ProbeParams
from ststorm.encoders.features import FeatureSets, gather
from ststorm.evaluation.cross_validation import TEST, Selected
from ststorm.evaluation.intervals import CROSS_VALIDATED, macro_f1_gain, macro_f1_interval
from ststorm.evaluation.metrics import scores
from ststorm.evaluation.screening import screen_facts

MAX_RARE = 20
ESTIMATE = ("macro_f1", "low", "high", "images", "units")


def held_out_predictions(selected: Selected) -> pd.DataFrame:
    """Labelled images by their row, each as predicted without its unit. `p=NAME` is a rare class's probability."""
    head, seen = selected.head, selected.seen
    chances = head.probabilities(selected.logits).nan_to_num().numpy()
    picked = pd.Index(head.classes).get_indexer(selected.predicted)
    counts = pd.Series(selected.fitted.names).value_counts()
    rare = counts[counts < 0.8 * counts.mean()].index[::-1][:MAX_RARE]
    given = pd.Index(head.classes).get_indexer(seen.names)
    doubt = (selected.logits.amax(dim=1) - selected.logits[range(len(given)), given]).numpy()
    columns = {
        "fold": selected.folds,
        "scored": selected.is_scored,
        "unit": seen.units,
        "actual": seen.names,
        "predicted": selected.predicted,
        "confidence": chances[np.arange(len(picked)), picked],
        "doubt": np.where(selected.is_judged, doubt, 0),  # how far the predicted class's logit lies above the label's
    }
    if selected.screen:
        columns |= {"score": selected.scores, "wanted": selected.is_wanted}
    return pd.DataFrame(columns | {f"p={name}": chances[:, head.classes.index(name)] for name in rare}, seen.rows)


def verdict(selected: Selected, sets: FeatureSets, is_cut: np.ndarray, probe: ProbeParams) -> dict[str, Any]:
    """`estimate` is None where too few classes have an independent image to be scored on."""
    scored, guesses = selected.seen.where(selected.is_scored), selected.predicted[selected.is_scored]
    measured = set(scored.names[selected.is_judged[selected.is_scored]])
    is_held_out = selected.is_tested or selected.learned is not None
    facts: dict[str, Any] = {
        "chosen": selected.finetuned or selected.chosen,
        "folds": 0 if is_held_out else len(set(selected.folds) - {TEST}),
        "labels": len(selected.fitted.rows if selected.learned is None else selected.learned),
        "classes": len(selected.head.classes),
        "counted_as_zero": sorted(set(scored.names) - measured),
        "not_scored": sorted(set(selected.head.classes) - set(scored.names)),
        "related_across_units": int(is_cut[scored.rows].sum()),
        "screen": selected.screen and screen_facts(selected, probe),
        "estimate": None,
    }
    if len(measured) < 2:
        return facts

    widening, worth = 1.0 if is_held_out else CROSS_VALIDATED, selected.worth
    low, high = macro_f1_interval(scored.names, [guesses], scored.units, widening, worth)
    score = scores(scored.names, guesses, worth)["macro_f1"]
    estimate = dict(zip(ESTIMATE, (score, low, high, len(guesses), len(set(scored.units))), strict=True))

    def gain(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
        differing = int((ours != theirs).sum())
        return macro_f1_gain(scored.names, ours, theirs, scored.units, widening, worth) | {"differing": differing}

    unweighed = scores(scored.names, guesses)["macro_f1"]
    facts |= {"estimate": estimate, "unweighed": unweighed, "against": {}, "curve": []}
    if not selected.rivals:
        return facts

    # Heads are compared as they are, with no threshold.
    plain = np.array(selected.head.classes, object)[selected.logits.argmax(dim=1).numpy()][selected.is_scored]
    (trained, ours), (twin, theirs), *frozen = selected.rivals.items()
    is_frozen = torch.equal(gather(sets[trained], scored.rows[:100]), gather(sets[twin], scored.rows[:100]))
    against = {"twin": None if is_frozen else gain(ours, theirs), "features": trained}
    if selected.chosen not in (trained, twin):
        against["usual"] = gain(plain, ours)
    for name, theirs in frozen:
        against["frozen"] = {"features": name} | gain(plain, theirs)
    for labels, own in (selected.curve | {facts["labels"]: plain}).items():
        low, high = macro_f1_interval(scored.names, [own], scored.units, widening, worth)
        score = scores(scored.names, own, worth)["macro_f1"]
        facts["curve"].append({"labels": labels, "macro_f1": score, "low": low, "high": high})
    if selected.curve:
        against["half"] = gain(plain, selected.curve[max(selected.curve)])
    return facts | {"against": against}
