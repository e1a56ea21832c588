import re
import shutil

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

from ststorm.errors import InputError
from ststorm.evaluation.cross_validation import TEST
from ststorm.report.breakdowns import by_column, rare_classes
from tests.helpers import ODD_CLASS, run_stages

pytestmark = pytest.mark.xdist_group("probed")


def report(probed, folder, settings):
    run_stages(shutil.copytree(probed, folder), settings, "finetune compact transfer report")
    return (folder / "outputs/report.html").read_text()


def test_it_opens_with_a_verdict_needs_no_network_and_escapes_names(probed, tmp_path):
    page = report(probed, tmp_path / "copy", {"report.columns": ["Site"]})
    assert page.index("should score about") < page.index("the untrained encoder") < page.index("<h2>")
    for heading in (
        "Where it looks",
        "Rare classes",
        "By site",
        "likely to be wrong",
        "more labels worth",
        "Neighbours by content",
        "Maps",
        "Data audit",
    ):
        assert heading in page
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}
    assert ODD_CLASS not in page
    assert "<i>north" not in page
    assert "=1+&lt;b&gt;$x$" in page
    assert "image/jpeg" in page


def test_one_param_keeps_every_photograph_out_of_the_report_and_mlflow(probed, tmp_path):
    page = report(probed, tmp_path / "copy", {"report.photographs": False})
    assert set(re.findall(r"data:image/([\w+]+)", page)) == {"svg+xml"}
    client = MlflowClient(f"sqlite:///{tmp_path}/copy/tracking/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("copy").experiment_id])
    assert [each.path for each in client.list_artifacts(run.info.run_id)] == ["report.html"]


def test_an_unknown_column_lists_the_known_ones(probed, tmp_path):
    with pytest.raises(InputError, match=r"report\.columns is 'sex', but the columns are: .*site"):
        report(probed, tmp_path / "copy", {"report.columns": ["sex"]})


def test_a_rare_classs_threshold_comes_from_cross_validated_images_alone():
    fold = np.array([0, 1] * 6 + [TEST] * 6)
    predictions = pd.DataFrame({"fold": fold, "scored": fold == TEST, "unit": range(18)})
    predictions["actual"] = ["nv"] * 2 + ["mel"] * 12 + ["nv"] * 4
    predictions["p=mel"] = [0.1, 0.2, *np.linspace(0.8, 0.9, 10), 0.9, 0.15, 0.6, 0.1, 0.1, 0.1]
    (row,) = rare_classes(predictions, 0.9)
    found = [row[key] for key in ("threshold", "sensitivity", "specificity", "auroc", "too_few")]
    assert found == [pytest.approx(0.5), 0.5, 0.75, 0.875, False]


def test_no_image_is_judged_by_a_threshold_that_it_helped_to_choose():
    predictions = pd.DataFrame({"fold": [0, 1] * 2, "scored": True, "unit": range(4), "p=mel": [0.9, 0.4, 0.1, 0.1]})
    (row,) = rare_classes(predictions.assign(actual=["mel", "mel", "nv", "nv"]), 0.9)
    assert (row["threshold"] < 0.4, row["sensitivity"], row["too_few"]) == (True, 0.5, True)


def test_scores_by_a_column_line_up_with_the_images_rows():
    test = pd.DataFrame({"actual": list("aab"), "predicted": list("abb")}, index=[4, 1, 2])
    rows = by_column(test, pd.Series(["x", "", "f", "x", "f"]))
    assert [(row["name"], row["images"], row["accuracy"]) for row in rows] == [("f", 2, 1), ("(missing)", 1, 0)]
