"""A task's verdict in plain words, for the terminal and for the report."""

from typing import Any

Verdict = dict[str, Any] | None  # of `outcomes.verdict`; None where no head could be fitted
MAX_NAMES = 8
FEW_PER_CLASS = 30  # with fewer labels, a rare class may well have none


def about_score(task: str, verdict: Verdict) -> list[str]:
    """What the saved model should score, and what that rests on. The first sentence is the headline."""
    if not verdict:
        return [
            f"The saved model cannot predict {task} yet.",
            "It needs labels of two classes outside your test split.",
        ]
    estimate, labels = verdict["estimate"], verdict["labels"]
    if not estimate:
        return [
            f"The saved model predicts {task} from {labels} labels, but cannot be scored yet.",
            "That takes two classes with labels in two independent units each.",
            "If look-alikes were wrongly tied into one unit, set partition.retakes to false.",
        ]
    score, low, high = (f"{100 * estimate[key]:.0f}" for key in ("macro_f1", "low", "high"))
    evidence = f"{estimate['images']} images in {estimate['units']} independent units"
    sentences = [f"For {task}, the saved model should score about {score} macro-F1 on new images ({low} to {high})."]
    if verdict["folds"]:
        sentences.append(
            f"It learned from all {labels} labels, so that 95% interval comes from "
            f"{verdict['folds']}-fold cross-validation of {evidence}."
        )
    else:
        sentences.append(f"It learned from {labels} labels, and that 95% interval comes from a test on {evidence}.")
    if abs(verdict["unweighed"] - estimate["macro_f1"]) >= 0.005:
        kind = "harder" if verdict["unweighed"] < estimate["macro_f1"] else "easier"
        sentences.append(
            f"That allows for the labelled images being {kind} than the rest: "
            f"as they stand, they score {100 * verdict['unweighed']:.0f}."
        )
    if verdict["classes"] * FEW_PER_CLASS > labels:
        sentences.append(
            f"It covers the {verdict['classes']} classes labelled so far; any class with no label yet would lower it."
        )
    if names := verdict["counted_as_zero"]:
        sentences.append(f"With no other unit to learn from, these cannot be scored and count as 0: {_listed(names)}.")
    if names := verdict["not_scored"]:
        sentences.append(f"With no test image, these cannot be scored and are not counted: {_listed(names)}.")
    if related := verdict["related_across_units"]:
        sentences.append(
            f"{related} of those images share a view or a clip with other units, "
            "so the score holds for more of the same, and not for new places."
        )
    return sentences


def about_features(verdict: Verdict, pretrained: bool) -> list[str]:
    """What pretraining added, and how a frozen model compares, each with the same head on the same images."""
    if not (verdict and verdict["estimate"]):
        return []
    features, against = verdict["chosen"].removeprefix("untrained_"), verdict["against"]
    twin = "the published weights that it started from" if pretrained else "the untrained encoder"
    if against["twin"] is None:
        sentences = [
            f"It reads the {features} features, which pretraining leaves frozen, so pretraining added nothing."
        ]
    else:
        when = "before" if verdict["chosen"].startswith("untrained_") else "after"
        sentences = [
            f"It reads the {features} features of the encoder {when} pretraining.",
            f"On those features, pretraining {_comparison(against['twin'], twin)}.",
        ]
    if frozen := against.get("frozen"):
        rival = f"the best frozen pretrained features, {frozen['features']}"
        return [*sentences, f"The saved model {_comparison(frozen, rival)}."]
    return [*sentences, "To compare with a frozen model: dvc exp run -S 'baselines.models=[resnet18.a1_in1k]'"]


def about_labels(verdict: Verdict) -> list[str]:
    """What the last doubling of the labels added, which is the best guide to the next."""
    if not (verdict and verdict["estimate"] and "half" in verdict["against"]):
        return []
    half, whole = (point["labels"] for point in verdict["curve"][-2:])
    return [f"With {whole} labels, it {_comparison(verdict['against']['half'], f'a model of {half}')}."]


def _comparison(gain: dict[str, Any], rival: str) -> str:
    if not gain["differing"]:
        return f"gave every image the same class as {rival}"
    outcome = "beat" if gain["low"] > 0 else "did worse than" if gain["high"] < 0 else "was not clearly different from"
    return (
        f"{outcome} {rival}: {100 * gain['mean']:+.1f} points ({100 * gain['low']:+.1f} to {100 * gain['high']:+.1f})"
    )


def _listed(names: list[str]) -> str:
    more = len(names) - MAX_NAMES
    return ", ".join(names[:MAX_NAMES]) + (f" and {more} more" if more > 0 else "")
