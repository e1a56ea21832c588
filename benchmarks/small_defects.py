"""Small defects on the magnetic tiles, over five splits by tile; and scratches drawn on large textures.

python benchmarks/small_defects.py DATA WORK [--parts labelled good scratches cost others]

DATA and WORK are those of few_labels.py. `good` also runs anomalib's PatchCore, if that is on PYTHONPATH.
The masks are used for scoring alone.
"""

import argparse
import importlib.util
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import alternate, seconds
from few_labels import SEEDS, plain_score
from PIL import Image, ImageDraw
from pipeline import measure
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score, roc_curve
from suite import SETS, Project, Suite

import ststorm
from ststorm.encoders.features import gather
from ststorm.evaluation.one_class import fit_one_class
from ststorm.evaluation.protocol import Benchmark
from ststorm.inference.answers import answer
from ststorm.training.ordinary import kept_patches

GOOD, DRAWS, PATCH = "MT_Free", 5, 14
TEXTURE, SCRATCH = 2048, 30


def labelled(project, draw):
    order, is_defect = project.random_order(draw), project.labels[project.withheld] != GOOD
    for budget, places in {"100": order[:100], "all": order}.items():
        yield f"macro-F1, {budget} labels: plain probe", plain_score(project, places)
        heads = {}
        for way, spots in {"without spots": False, "ours": True}.items():
            heads[way], _, score = project.fit(project.names(places), draw, spots)
            yield f"macro-F1, {budget} labels: {way}", score

    def withheld(selected):
        """The probability of any defect, and whether the class is one."""
        found = answer(
            selected.head, selected.head(gather(project.everything[selected.chosen], project.withheld)), None
        )
        good = selected.head.classes.index(GOOD)
        return 1 - found.probabilities[:, good].numpy(), found.picked.numpy() != good

    (theirs, they_flag), (ours, we_flag) = map(withheld, heads.values())
    alarms, caught, _ = roc_curve(is_defect, ours)
    yield "AUROC, all labels: without spots", roc_auc_score(is_defect, theirs)
    yield "AUROC, all labels: ours", roc_auc_score(is_defect, ours)
    yield "false alarms: without spots", they_flag[~is_defect].mean()
    yield "missed at those: without spots", 1 - they_flag[is_defect].mean()
    yield "missed at those: ours", 1 - caught[alarms <= they_flag[~is_defect].mean()].max()

    screened, _, _ = project.fit(project.names(order), draw, normal=GOOD)
    logits = screened.head(gather(project.everything[screened.chosen], project.withheld))
    is_flagged = answer(screened.head, logits, screened.screen).flagged.numpy()
    yield "probe.catch=0.95: caught", is_flagged[is_defect].mean()
    yield "probe.catch=0.95: false alarms", is_flagged[~is_defect].mean()

    model, files = project.model(heads["ours"], project.spots), project.suite.files
    hits = [peaks_on(model.explain(files[row]), mask_of(files[row])) for row in project.withheld[is_defect & we_flag]]
    yield "peak within a patch of the mask", np.mean([hit for hit in hits if hit is not None])


def mask_of(file):
    return np.asarray(Image.open(file.with_suffix(".png")).convert("L")) > 0


def peaks_on(heat, mask):
    y, x = np.unravel_index(heat.argmax(), heat.shape)
    return mask[max(0, y - PATCH) : y + PATCH + 1, max(0, x - PATCH) : x + PATCH + 1].any() if mask.any() else None


def good_alone(project, draw):
    suite, order = project.suite, project.random_order(draw)
    places = order[project.labels[project.rows[order]] == GOOD][:100]
    is_defect, benchmark = (
        project.labels[project.withheld] != GOOD,
        Benchmark(pd.DataFrame({"task": project.names(places)}), project.splits),
    )
    with suite.in_detail(project.encoder(), project.params.data.image_size) as detail:
        spots, selected = fit_one_class(
            _InProject(detail, project.rows), benchmark, "task", project.params.probe.false_alarms
        )
        oddities = spots.oddity(kept_patches(spots, detail[project.withheld]))
    is_flagged = answer(selected.head, selected.head(oddities), selected.screen).flagged.numpy()
    yield "100 good images, AUROC: ours", roc_auc_score(is_defect, oddities[:, 0])
    yield "100 good images: caught", is_flagged[is_defect].mean()
    yield "100 good images: false alarms", is_flagged[~is_defect].mean()
    if importlib.util.find_spec("anomalib"):
        peer, files = (
            PatchCore([suite.files[row] for row in project.rows[places]]),
            [suite.files[row] for row in project.withheld],
        )
        yield "100 good images, AUROC: PatchCore", roc_auc_score(is_defect, peer.predict(files))
        if draw == 0:
            ours, some = project.model(selected, spots), files[:: len(files) // 24]
            turns = {"ours": partial(ours.predict, some), "PatchCore, 1% kept": partial(peer.predict, some)}
            turns["PatchCore, its default 10%"] = partial(peer.predict, some, repeats=10)
            for name, taken in alternate({name: partial(seconds, work) for name, work in turns.items()}).items():
                print(f"{name}: {1000 * taken / len(some):.0f} ms an image", flush=True)


class _InProject:
    """The suite's patches, by a project's rows."""

    def __init__(self, detail, rows):
        self.detail, self.rows = detail, rows

    def __getitem__(self, places):
        return self.detail[self.rows[places]]


class PatchCore:
    """anomalib's, at its 256 px. It keeps 1% of the patches, since choosing its default 10% takes ten times as long."""

    @torch.no_grad()
    def __init__(self, files):
        from anomalib.models import Patchcore

        module = Patchcore(backbone="resnet50")
        self.model, self.transform = module.model.train(), module.pre_processor.transform
        self.model.feature_extractor.eval()
        for batch in self._batches(files):
            self.model(batch)
        self.model.subsample_embedding(0.01)
        self.bank = self.model.eval().memory_bank

    @torch.no_grad()
    def predict(self, files, repeats=1):
        """`repeats` of the bank give the time of a larger one."""
        self.model.memory_bank = self.bank.repeat(repeats, 1)
        return torch.cat([self.model(batch).pred_score for batch in self._batches(files)]).flatten().numpy()

    def _batches(self, files):
        for start in range(0, len(files), 8):
            pixels = (np.array(Image.open(file).convert("RGB")) for file in files[start : start + 8])
            yield torch.stack([self.transform(torch.from_numpy(each).permute(2, 0, 1) / 255) for each in pixels])


def texture(seed, side=TEXTURE, scratched=False):
    """Brushed metal under uneven light, and the mask of any scratch."""
    rng = np.random.default_rng(seed)
    grain = gaussian_filter(rng.normal(size=(side, side)), (0.7, 6))
    light = Image.fromarray(rng.uniform(100, 150, (4, 4)).astype(np.float32)).resize((side, side))
    image = Image.fromarray((np.asarray(light) + 12 * grain / grain.std()).clip(0, 255).astype(np.uint8))
    mask, start, angle = Image.new("1", image.size), rng.uniform(50, side - 50, 2), rng.uniform(0, np.pi)
    if scratched:
        line = [*start, *(start + SCRATCH * np.array([np.cos(angle), np.sin(angle)]))]
        ImageDraw.Draw(image).line(line, image.getpixel(tuple(start.astype(int).tolist())) + 60, 2)
        ImageDraw.Draw(mask).line(line, 1, 2)
    return image, np.asarray(mask)


def scratches():
    """Through the commands, from 12 good textures."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "data/good").mkdir(parents=True)
        for seed in range(12):
            texture(seed)[0].save(f"{folder}/data/good/{seed}.png", compress_level=1)
        measure(folder, "ststorm", "init", "project", "--data", "data", "--preset", "cpu", "-S", "data.folders=label")
        measure(f"{folder}/project", "dvc", "repro", "probe")
        model, drawn = (
            ststorm.load(f"{folder}/project"),
            [texture(seed, scratched=seed < 108) for seed in range(100, 112)],
        )
        is_flagged = model.predict([image for image, _ in drawn]).label_flagged
        located = sum(peaks_on(model.explain(image), mask) for image, mask in drawn[:8])
        print(f"Of 8 scratches, {is_flagged[:8].sum()} were flagged and {located} located")
        print(f"Of 4 good textures, {is_flagged[8:].sum()} were flagged")


def cost(project):
    """One reading, without the second in fp32 that a close call gets."""
    model = project.model(project.fit(project.names(project.random_order(0)[:100]), 0)[0], project.spots)
    model.runner.reader.tiling = model.runner.reader.tiling._replace(most=4096)
    for side in (512, 512, 1024, 2048, 4096):  # the first warms it up
        taken = seconds(partial(model.embed, texture(0, side)[0], "spots"))
        print(f"{side} px: {taken / side**2 * 1e6:.2f} s a megapixel", flush=True)


def others(project):
    """What offering spots changes in macro-F1."""
    for budget in (30, 100, 300, None):
        for seed in SEEDS if budget else SEEDS[:1]:
            names = project.names(project.random_order(seed)[:budget])
            change = (
                project.fit(names, seed)[2] - project.fit(names, seed, spots=False)[2]
                if project.params.spots.size
                else 0
            )
            yield project.suite.name, str(budget or "all"), change


def main(data, work, parts):
    tiles = Suite(data, "tiles", work)
    for name, trial in {"labelled": labelled, "good": good_alone}.items():
        if name in parts:
            table = pd.DataFrame([dict(trial(Project(tiles, draw), draw)) for draw in range(DRAWS)]).T
            print((100 * table.assign(mean=table.mean(axis=1))).round(1).to_string(), flush=True)
    if "scratches" in parts:
        scratches()
    if "cost" in parts:
        cost(Project(tiles))
    if "others" in parts:
        rows = [row for name in SETS if name != "tiles" for row in others(Project(Suite(data, name, work)))]
        table = 100 * pd.DataFrame(rows, columns=["set", "labels", "change"]).pivot_table(
            "change", "labels", "set", sort=False
        )
        print(table.round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    every = ["labelled", "good", "scratches", "cost", "others"]
    parser.add_argument("--parts", nargs="+", default=every, choices=every)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    main(given.data, given.work, given.parts)
