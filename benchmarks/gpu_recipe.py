"""What a larger size, a larger backbone and more views each add to the `cpu` recipe. It needs no GPU.

    python benchmarks/gpu_recipe.py DATA WORK [VARIANT ...] [--sets NAME ...] [--spots]

Labels come from each project's training split. Its other images are for choosing, and the withheld for reporting.
"""

import argparse
from pathlib import Path

import pandas as pd
from suite import SETS, Project, Suite

from ststorm.encoders.features import gather
from ststorm.evaluation.metrics import scores
from ststorm.evaluation.protocol import rank_classes

VARIANTS = {
    "cpu": {},
    "size": {"data.image_size": 224},
    "backbone": {"ststorm.backbone": "vit_base_patch14_dinov2"},
    "views": {"ststorm.pairs": 4000, "stylize.views": 2},
}
BUDGETS, SEEDS = (30, 100, 300), range(5)


def measure(project):
    is_training = (project.splits.split == "train").to_numpy()
    others = project.rows[~is_training]
    for seed in SEEDS:
        order = project.random_order(seed)
        for budget in BUDGETS:
            selected, found, withheld = project.fit(project.names(order[is_training[order]][:budget]), seed)
            guesses = rank_classes(selected.head, gather(project.everything[found["chosen"]], others))[:, 0]
            yield budget, scores(project.labels[others], guesses)["macro_f1"], withheld


def main(given):
    given.work.mkdir(parents=True, exist_ok=True)
    tables = []
    for name in given.sets:
        suite = Suite(given.data, name, given.work)
        for variant in given.variants:
            kept = given.work / f"recipe-{name}-{variant}{'-spots' * given.spots}.csv"
            if not kept.exists():
                project = Project(suite, settings=VARIANTS[variant] | ({} if given.spots else {"spots.size": 0}))
                pd.DataFrame(measure(project), columns=["labels", "choosing", "withheld"]).to_csv(kept, index=False)
            tables.append(pd.read_csv(kept).assign(set=name, variant=variant))
    table = pd.concat(tables)
    for images in ("choosing", "withheld"):
        by_set, by_labels = (table.pivot_table(images, "variant", each, sort=False) for each in ("set", "labels"))
        shown = 100 * by_set.join(by_labels).assign(mean=by_set.mean(axis=1))
        print(f"\nMacro-F1, {images}\n{shown.round(1).to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("variants", nargs="*", default=VARIANTS, help=", ".join(VARIANTS))
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--spots", action="store_true", help="also read the pictures in detail")
    main(parser.parse_args())
