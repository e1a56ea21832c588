"""The operating point: a threshold that catches the share of a class, or of all but the normal one, that was asked."""

from typing import Any

import numpy as np
from scipy.stats import beta, rankdata

from ststorm.config import ProbeParams
from ststorm.data.files import fold
from ststorm.errors import InputError
from ststorm.evaluation.cross_validation import TEST, Selected
from ststorm.evaluation.thresholds import threshold, units_needed
from ststorm.inference.readout import Screen


def set_screens(selected: dict[str, Selected], probe: ProbeParams) -> None:
    """For each task that has the named class. An image is judged by a threshold that its own fold had no part in."""
    key, name = ("normal", probe.normal) if probe.normal is not None else ("screen", probe.screen)
    if name is None or not selected:
        return
    for own in selected.values():
        classes = own.head.classes
        if named := [each for each in classes if each == name] or [
            each for each in classes if fold(each) == fold(name)
        ]:
            wanted = named if key == "screen" else [each for each in classes if each not in named]
            own.normal = named[0] if key == "normal" else None
            set_screen(own, wanted, probe.catch)
    if not any(own.screen for own in selected.values()):
        known = ", ".join(sorted({each for own in selected.values() for each in own.head.classes})[:20])
        raise InputError(f"probe.{key} is {name!r}, but no label says that. The classes are: {known}")


def set_screen(own: Selected, wanted: list[str], catch: float, otherwise: float = 0.5) -> None:
    """The threshold is `otherwise` where there is no wanted image to choose it by."""
    own.screen = Screen(classes=wanted, threshold=0.5)
    scores, is_wanted = own.scores, own.is_wanted
    own.thresholds = np.empty(len(scores))
    for each in {*own.folds.tolist(), TEST}:
        known = (own.folds != each) & (own.folds != TEST) & own.is_judged
        found = (
            threshold(scores[known], is_wanted[known], own.seen.units[known], catch)
            if is_wanted[known].any()
            else otherwise
        )
        own.thresholds[own.folds == each] = found
        if each == TEST:
            own.screen.threshold = found


def screen_facts(own: Selected, probe: ProbeParams) -> dict[str, Any]:
    """Rates are None where there is no such image to measure them on."""
    assert own.screen
    is_wanted, is_flagged = own.is_wanted[own.is_scored], (own.scores >= own.thresholds)[own.is_scored]
    units = len(set(own.seen.units[own.is_scored][is_wanted]))

    def flagged(which: np.ndarray) -> float | None:
        return float(np.average(is_flagged[which], weights=own.worth[which])) if which.any() else None

    facts: dict[str, Any] = own.screen.model_dump() | {
        "caught": flagged(is_wanted),
        "false_alarms": flagged(~is_wanted),
    }
    if units:
        hits = units * facts["caught"]  # Jeffreys' interval, over units
        facts["caught_low"] = float(beta.ppf(0.025, hits + 0.5, units - hits + 0.5))
    if units and not is_wanted.all():
        wanted, others = is_wanted.sum(), (~is_wanted).sum()
        ranks = rankdata(own.scores[own.is_scored])[is_wanted]
        facts["auroc"] = float((ranks.sum() - wanted * (wanted + 1) / 2) / (wanted * others))
    if own.features == "oddity":
        chosen_on, needed = len(set(own.fitted.units)), units_needed(1 - probe.false_alarms)
    else:
        chosen_on = len(set(own.seen.units[(own.folds != TEST) & own.is_wanted]))
        needed, facts["catch"] = units_needed(probe.catch), probe.catch
    return facts | {"units": units, "chosen_on": chosen_on, "needed": needed}
