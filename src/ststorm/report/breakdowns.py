"""One task's test predictions, broken down by class, by rare class and by any column."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from ststorm.evaluation.metrics import scores

Rows = list[dict[str, Any]]
MAX_MATRIX, MAX_ROWS = 20, 40


def per_class(test: pd.DataFrame) -> Rows:
    """Of many classes, the worst."""
    names = sorted(set(test.actual))
    precision, recall, f1, images = precision_recall_fscore_support(
        test.actual.to_numpy(object), test.predicted.to_numpy(object), labels=names, zero_division=0
    )
    table = pd.DataFrame({"name": names, "images": images, "precision": precision, "recall": recall, "f1": f1})
    return (table if len(table) <= MAX_ROWS else table.nsmallest(MAX_ROWS, "f1")).to_dict("records")


def confusion(test: pd.DataFrame) -> pd.DataFrame:
    """Counts, actual by predicted. Of many classes, those that are mistaken most."""
    names = sorted({*test.actual, *test.predicted})
    if len(names) > MAX_MATRIX:
        wrong = test[test.actual != test.predicted]
        names = sorted(pd.concat([wrong.actual, wrong.predicted]).value_counts().index[:MAX_MATRIX])
    return pd.crosstab(test.actual, test.predicted).reindex(index=names, columns=names, fill_value=0)


def rare_classes(predictions: pd.DataFrame, sensitivity: float) -> Rows:
    """Each threshold is the highest that finds that share of the class's validation images."""
    validation, test = (predictions[predictions.split == name] for name in ("validation", "test"))
    rows = []
    for column in (column for column in predictions if column.startswith("p=")):
        name = column.removeprefix("p=")
        known, is_it = validation[column][validation.actual == name], test.actual == name
        if len(known) and is_it.nunique() == 2:
            threshold = np.sort(known)[::-1][int(np.ceil(sensitivity * len(known) - 1e-9)) - 1]
            rows.append(
                {
                    "name": name,
                    "images": int(is_it.sum()),
                    "auroc": roc_auc_score(is_it, test[column]),
                    "threshold": float(threshold),
                    "chosen_on": len(known),
                    "sensitivity": (test[column][is_it] >= threshold).mean(),
                    "specificity": (test[column][~is_it] < threshold).mean(),
                }
            )
    return rows


def by_column(test: pd.DataFrame, values: pd.Series) -> Rows:
    """The commonest values. `values` has a row for every image."""
    groups = sorted(test.groupby(values[test.index]), key=lambda pair: -len(pair[1]))
    return [
        {"name": value or "(missing)", "images": len(own)}
        | scores(own.actual.to_numpy(object), own.predicted.to_numpy(object))
        for value, own in groups[:MAX_ROWS]
    ]
