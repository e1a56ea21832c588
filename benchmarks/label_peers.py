"""Other tools on the suite, for the table of few_labels.py. Each needs its package on PYTHONPATH.

OMP_NUM_THREADS=1 python benchmarks/label_peers.py DATA WORK activeml    # scikit-activeml
OMP_NUM_THREADS=1 python benchmarks/label_peers.py DATA WORK lightly     # LightlyTrain, which is under the AGPL
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import plain_probe
from few_labels import CLEAN_SETS, SEEDS, plain_score
from sklearn.linear_model import LogisticRegression
from suite import SETS, Project, Suite

from ststorm.evaluation.metrics import scores
from ststorm.startup import own_process

ROUND, LABELS = 50, 300
STEPS, SIZE, RATE = 110, 126, 3e-5  # its own rate of 3e-4 is for 100,000 steps


def activeml(project):
    """Each selector on the plain probe's features. Those that need a classifier start from MaxHerding's picks."""
    from skactiveml import pool
    from skactiveml.classifier import SklearnClassifier

    tokens = plain_probe.class_tokens(project.suite)[project.rows]
    truth = pd.factorize(project.labels[project.rows])[0]
    for seed in SEEDS:
        herding = pool.MaxHerding(random_state=seed)
        first = herding.query(tokens, np.full(len(truth), np.nan), batch_size=ROUND)
        selectors = {
            "MaxHerding": herding,
            "margin": pool.UncertaintySampling(method="margin_sampling", random_state=seed),
            "BADGE": pool.Badge(random_state=seed),
            "FALCUN": pool.Falcun(random_state=seed),
        }
        for name, selector in selectors.items():
            classifier = SklearnClassifier(LogisticRegression(class_weight="balanced", max_iter=1000))
            needs, places = {} if selector is herding else {"clf": classifier}, list(first)
            while len(places) < LABELS:
                known = np.where(np.isin(np.arange(len(truth)), places), truth, np.nan)
                places += list(selector.query(tokens, known, batch_size=ROUND, **needs))
            yield {"what": f"scikit-activeml, {name}", "labels": LABELS, "score": plain_score(project, places)}


def from_the_files(suite, places):
    """Our score and CPU seconds with nothing cached, spots included."""
    with tempfile.TemporaryDirectory() as work:
        fresh, start = Suite(suite.root.parent, suite.name, work), time.process_time()
        project = Project(fresh)
        return {"score": project.fit(project.names(places), seed=0)[2], "seconds": time.process_time() - start}


def lightly(project):
    """Fine-tuning DINOv2-S on one draw of 100 random labels, for about twice our time. Its last weights are scored."""
    os.environ["LIGHTLY_TRAIN_EVENTS_DISABLED"] = "1"
    import lightly_train

    places = project.random_order(0)[:100]
    yield {"what": "ours, on LightlyTrain's labels", "labels": 100} | from_the_files(project.suite, places)

    rows, files = project.rows[places], [project.suite.root / path for path in project.suite.images.path]
    classes, start = dict(enumerate(sorted(set(project.labels[rows])))), time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        for row in rows:
            link = Path(scratch, "images", project.labels[row], f"{row}{files[row].suffix}")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(files[row])
        lightly_train.train_image_classification(
            out=f"{scratch}/out",
            data={"train": f"{scratch}/images", "val": f"{scratch}/images", "classes": classes},
            model=f"timm/{plain_probe.MODEL}",
            model_args={"lr": RATE, "lr_warmup_steps": 10, "backbone_args": {"pretrained": True, "img_size": SIZE}},
            transform_args={"image_size": (SIZE, SIZE)},
            steps=STEPS,
            num_workers=0,
            precision="32-true",
            accelerator="cpu",
        )
        model = lightly_train.load_model(f"{scratch}/out/exported_models/exported_last.pt", device="cpu")
        guesses = np.array([classes[int(model.predict(files[row])["labels"][0])] for row in project.withheld], object)
    score = scores(project.labels[project.withheld], guesses)["macro_f1"]
    yield {"what": "LightlyTrain", "labels": 100, "score": score, "seconds": time.process_time() - start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("peer", choices=["activeml", "lightly"])
    own_process()
    given = parser.parse_args()
    peer, names = (activeml, SETS) if given.peer == "activeml" else (lightly, CLEAN_SETS)
    rows = [{"set": name} | row for name in names for row in peer(Project(Suite(given.data, name, given.work)))]
    pd.DataFrame(rows).to_csv(given.work / f"peer-{given.peer}.csv", index=False)
