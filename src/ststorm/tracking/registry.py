"""MLflow's model registry: every retrained model is a version, and the best one is `champion`."""

import tempfile
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import RunInfo

from ststorm.errors import InputError
from ststorm.evaluation.metrics import scores
from ststorm.inference.model import Model
from ststorm.inference.provenance import labelled_shas
from ststorm.tracking.runs import FAILURES, connect
from ststorm.tracking.serving import save_mlflow_model

CHAMPION = "champion"


def register(name: str, model: Model, images: pd.DataFrame, workspace: Path, tags: dict[str, str]) -> str:
    """Returns what happened, in words. `tags["model_hash"]` stops a model from being registered twice.

    `images` has a row for each: `file`, `sha`, `unit`, and for the model's first task `label` and `predicted`.
    That is the cross-validated class of an image whose label the model learned from, and "" for any other.
    """
    try:
        client, experiment = connect(workspace)
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        if known := client.search_model_versions(f"name = '{name}' AND tags.model_hash = '{tags['model_hash']}'"):
            version = known[0]
        else:
            run = _upload(client, experiment, model, images, tags)
            version = client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, tags)
        if "decision" in version.tags:
            return f"Version {version.version} of {name} is this model already."
        wins, reason = _contest(client, name, model, images)
        if wins:
            client.set_registered_model_alias(name, CHAMPION, version.version)
        decision = f"Version {version.version} of {name} {'is the new' if wins else 'is not the'} champion: {reason}."
        client.set_model_version_tag(name, version.version, "decision", decision)
        return decision
    except FAILURES as error:
        raise InputError(f"cannot register the model in MLflow; the next run tries again: {error}") from error


def _upload(client: MlflowClient, experiment: str, model: Model, images: pd.DataFrame, tags: dict[str, str]) -> RunInfo:
    run = client.create_run(experiment, tags=tags, run_name="registered model").info
    with tempfile.TemporaryDirectory() as folder:
        save_mlflow_model(model, Path(folder, "model"))
        images.loc[images.predicted != "", ["sha", "predicted"]].to_parquet(Path(folder, "trained_on.parquet"))
        client.log_artifacts(run.run_id, folder)
    client.set_terminated(run.run_id)
    return run


def _contest(client: MlflowClient, name: str, challenger: Model, images: pd.DataFrame) -> tuple[bool, str]:
    """On all the labels that the challenger learned from, with neither model answering for a unit that it saw."""
    if CHAMPION not in client.get_registered_model(name).aliases:
        return True, "it is the first"
    if not challenger.tasks:
        return False, "with no labels there is nothing to compare"
    task = next(iter(challenger.tasks))
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(client.download_artifacts(client.get_model_version_by_alias(name, CHAMPION).run_id, "", folder))
        champion = Model(saved / "model/data/model")
        seen = pd.read_parquet(saved / "trained_on.parquet")
    if task not in champion.tasks:
        return True, f"the old one does not predict {task}"
    compared = images.assign(old=_held_out_answers(champion, seen, images, task)).query("predicted != '' and old != ''")
    if compared.empty:
        return False, "the champion was trained on every labelled unit, so they cannot be compared"
    truth = compared.label.to_numpy(object)
    new, old = (scores(truth, compared[column].to_numpy(object))["macro_f1"] for column in ("predicted", "old"))
    evidence = f"the same {len(compared)} held-out images in {compared.unit.nunique()} units"
    return new > old, f"macro-F1 for {task} is {new:.4f} against {old:.4f}, on {evidence}"


def _held_out_answers(champion: Model, seen: pd.DataFrame, images: pd.DataFrame, task: str) -> pd.Series:
    """Its cross-validated class for an image that it learned from, its prediction in a new unit, and else ""."""
    answers = pd.Series("", images.index, object)
    if "predicted" in seen and task == next(iter(champion.tasks)):
        answers[:] = images.sha.map(dict(zip(seen.sha, seen.predicted, strict=True))).fillna("")
    learned = images.sha.isin(seen.sha) | images.sha.isin(labelled_shas(champion.saved.trained_on))
    is_new = ~images.unit.isin(images.unit[learned]) & (images.predicted != "")
    if is_new.any():
        answers[is_new] = champion.predict(images.file[is_new])[task].fillna("").to_numpy(object)
    return answers
