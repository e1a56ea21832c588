"""One task's held-out predictions, broken down by class, by rare class and by any column."""

from typing import Any

import pandas as pd
from sklearn.metrics import roc_auc_score, roc_curve

from ststorm.evaluation.metrics import class_scores, scores
from ststorm.evaluation.thresholds import threshold, units_needed

Rows = list[dict[str, Any]]
MAX_MATRIX, MAX_ROWS = 20, 40


def per_class(test: pd.DataFrame) -> Rows:
    """Of many classes, the worst."""
    table = class_scores(test)
    return (table if len(table) <= MAX_ROWS else table.nsmallest(MAX_ROWS, "f1")).to_dict("records")


def confusion(test: pd.DataFrame) -> pd.DataFrame:
    """Counts, actual by predicted. Of many classes, those that are mistaken most."""
    names = sorted({*test.actual, *test.predicted})
    if len(names) > MAX_MATRIX:
        wrong = test[test.actual != test.predicted]
        names = sorted(pd.concat([wrong.actual, wrong.predicted]).value_counts().index[:MAX_MATRIX])
    return pd.crosstab(test.actual, test.predicted).reindex(index=names, columns=names, fill_value=0)


def rare_classes(predictions: pd.DataFrame, sensitivity: float) -> Rows:
    """Each threshold should find that share of the class, going by the cross-validated images.

    It is judged on the scored images, each by a threshold that its own fold had no part in.
    """
    scored, rows = predictions[predictions.scored], []
    for column in (column for column in predictions if column.startswith("p=")):
        name = column.removeprefix("p=")
        known, is_it = predictions[(predictions.fold >= 0) & (predictions.actual == name)], scored.actual == name
        if known.fold.nunique() < 2 or is_it.nunique() < 2:
            continue
        without = {}
        for fold in {*scored.fold, -1}:
            others = predictions[(predictions.fold >= 0) & (predictions.fold != fold)]
            chances, is_wanted = others[column].to_numpy(), (others.actual == name).to_numpy()
            without[fold] = threshold(chances, is_wanted, others.unit.to_numpy(), sensitivity)
        is_flagged = scored[column] >= scored.fold.map(without)
        rows.append(
            {
                "name": name,
                "units": scored.unit[is_it].nunique(),
                "auroc": roc_auc_score(is_it, scored[column]),
                "threshold": without[-1],
                "chosen_on": known.unit.nunique(),
                "too_few": known.unit.nunique() < units_needed(sensitivity),
                "sensitivity": is_flagged[is_it].mean(),
                "specificity": 1 - is_flagged[~is_it].mean(),
            }
        )
    return rows


def misses_and_alarms(test: pd.DataFrame) -> pd.DataFrame:
    """The share of wanted images that each threshold misses, and the share of the others that it flags."""
    alarms, caught, _ = roc_curve(test.wanted, test.score)
    return pd.DataFrame({"false_alarms": alarms, "missed": 1 - caught})


def by_column(test: pd.DataFrame, values: pd.Series) -> Rows:
    """The commonest values. `values` has a row for every image."""
    groups = sorted(test.groupby(values[test.index]), key=lambda pair: -len(pair[1]))
    return [
        {"name": value or "(missing)", "images": len(own)}
        | scores(own.actual.to_numpy(object), own.predicted.to_numpy(object))
        for value, own in groups[:MAX_ROWS]
    ]
