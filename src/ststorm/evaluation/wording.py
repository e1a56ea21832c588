"""A task's verdict in plain words, for the terminal and for the report."""

from typing import Any

Verdict = dict[str, Any] | None  # of `outcomes.verdict`; None where no head could be fitted
MAX_NAMES = 8
READ_INSTEAD = {
    "spots": "each picture's most unusual patches",
    "fused_spots": "each picture's most unusual patches, as well as the whole of it",
}
FEW_PER_CLASS = 30  # with fewer labels, a rare class may well have none


def about_score(task: str, verdict: Verdict) -> list[str]:
    """What the saved model should score, and what that rests on. The first sentence is the headline."""
    if not verdict:
        return [
            f"The saved model cannot predict {task} yet.",
            "Outside your test split, it needs labels of two classes, or of good examples alone in 8 units.",
        ]
    estimate, labels = verdict["estimate"], verdict["labels"]
    if verdict["chosen"] == "oddity" and not estimate:
        return [f"For {task}, the saved model says how unusual an image is, from {labels} good examples."]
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
    if verdict["chosen"] == "oddity":
        sentences.append("Those labels are all of one class, so it tells only that class from anything unusual.")
    elif verdict["classes"] * FEW_PER_CLASS > labels:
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


def about_screen(verdict: Verdict) -> list[str]:
    """What the saved threshold catches, what that costs, and whether enough units support it."""
    if not (verdict and (screen := verdict["screen"])):
        return []
    sentences = [f"It flags an image as {_listed(screen['classes'])} from a score of {screen['threshold']:.3g}."]
    if screen["caught"] is not None:
        asked = f", where {screen['catch']:.0%} was asked" if "catch" in screen else ""
        sentences.append(
            f"That caught {screen['caught']:.0%} of them{asked}; from {screen['units']} independent units, "
            f"the true share may be as low as {screen['caught_low']:.0%}."
        )
    if screen["false_alarms"] is not None:
        auroc = f" The score's AUROC is {screen['auroc']:.3f}." if "auroc" in screen else ""
        sentences.append(f"It flagged {screen['false_alarms']:.0%} of the other images.{auroc}")
    if screen["chosen_on"] < screen["needed"]:
        effect = "miss more than was asked" if "catch" in screen else "flag more good images than was asked"
        sentences.append(
            f"Too few units support this threshold: it was chosen on {screen['chosen_on']}, and takes at least "
            f"{screen['needed']}. Expect it to {effect}."
        )
    return sentences


def about_features(verdict: Verdict, pretrained: bool) -> list[str]:
    """What pretraining added, and how a frozen model compares, each with the same head on the same images."""
    if not (verdict and verdict["estimate"]) or verdict["chosen"] == "oddity":
        return []
    chosen, against = verdict["chosen"], verdict["against"]
    if chosen.startswith("from_"):
        return [f"It is the fine-tuned network {chosen}, which clearly beat the frozen encoder on validation images."]
    features = against["features"]
    twin = "the published weights that it started from" if pretrained else "the untrained encoder"
    if "usual" in against:
        read = READ_INSTEAD.get(chosen, f"the frozen model {chosen}, in place of the pretrained encoder")
        sentences = [f"It reads {read}. That {_comparison(against['usual'], f'the {features} features')}."]
    else:
        when = "before" if chosen.startswith("untrained_") else "after"
        sentences = [f"It reads the {features} features of the encoder {when} pretraining."]
    if against["twin"] is None:
        sentences.append(f"Pretraining leaves the {features} features frozen, so there it added nothing.")
    else:
        sentences.append(f"On the {features} features, pretraining {_comparison(against['twin'], twin)}.")
    if "frozen" not in against:
        return [*sentences, "To compare with a frozen model: dvc exp run -S 'baselines.models=[resnet18.a1_in1k]'"]
    if (frozen := against["frozen"])["features"] != chosen:
        rival = f"the best frozen pretrained features, {frozen['features']}"
        sentences.append(f"The saved model {_comparison(frozen, rival)}.")
    return sentences


def about_compact(task: str, verdict: dict[str, Any]) -> list[str]:
    """`verdict` may also hold its teacher's score on the same images, and their `agreement`."""
    sentences = [f"For {task}, the compact model cannot be scored: too few held-out images have labels."]
    if estimate := verdict["estimate"]:
        score, low, high = (f"{100 * estimate[key]:.0f}" for key in ("macro_f1", "low", "high"))
        teacher = f", where its teacher scores {100 * verdict['teacher']:.0f}" if "teacher" in verdict else ""
        sentences = [
            f"For {task}, the compact model scores {score} macro-F1 ({low} to {high}) on {estimate['images']} "
            f"held-out images in {estimate['units']} units{teacher}."
        ]
    if verdict.get("agreement") is not None:
        sentences.append(f"The two give the same class to {verdict['agreement']:.0%} of all held-out images.")
    return sentences + about_screen(verdict)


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
