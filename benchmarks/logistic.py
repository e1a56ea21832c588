"""Our logistic regression against scikit-learn's, on the problems that one linear probe solves.

python benchmarks/logistic.py
"""

import numpy as np
import torch
from common import alternate, seconds
from sklearn.linear_model import LogisticRegression

from ststorm.evaluation.logistic import fit_logistic
from ststorm.evaluation.probes import FOLDS, STRENGTHS

# Images, dimensions, classes, and whether it is a cross-validation of every strength.
PROBLEMS = [(300, 299, 5, True), (4000, 512, 20, True), (300, 4000, 5, False), (10_000, 3000, 20, False)]


def compare(count, dim, classes, is_tuning):
    torch.manual_seed(0)
    targets = torch.arange(count) % classes
    spectrum = torch.arange(1, dim + 1) ** -0.5  # as steep as that of real features
    features = (torch.randn(count, dim) + 0.15 * torch.randn(classes, dim)[targets]) * spectrum @ torch.randn(dim, dim)
    features = (features - features.mean(dim=0)) / features.std(dim=0)
    strengths = STRENGTHS.repeat_interleave(FOLDS) if is_tuning else torch.tensor([0.03])
    in_fold = torch.randint(FOLDS, [count]) != torch.arange(FOLDS)[:, None]
    weights = in_fold.repeat(len(STRENGTHS), 1).float() if is_tuning else torch.ones(1, count)
    found = {}

    def ours():
        coefficients, intercepts = fit_logistic(features, targets, classes, weights, strengths)
        found["ours"] = (features @ coefficients[-1].T + intercepts[-1]).softmax(dim=1).numpy()

    def theirs():
        for strength, weight in zip(strengths.tolist(), weights.bool(), strict=True):
            model = LogisticRegression(alpha=1 / strength, max_iter=1000).fit(
                features[weight].numpy(), targets[weight].numpy()
            )
        found["theirs"] = model.predict_proba(features.numpy())

    times = alternate({"ours": lambda: seconds(ours), "theirs": lambda: seconds(theirs)})
    gap = np.abs(found["ours"] - found["theirs"]).max(axis=1).mean()
    print(
        f"{len(strengths)} x {count} images, {dim} wide, {classes} classes: {times['ours']:.2f} s against "
        f"{times['theirs']:.2f} s, {times['theirs'] / times['ours']:.1f}x; probabilities differ by {gap:.4f}"
    )


if __name__ == "__main__":
    for problem in PROBLEMS:
        compare(*problem)
