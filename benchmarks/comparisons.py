"""Both papers' methods against their baselines: about the same CPU seconds of training, pooling and probes.

    OMP_NUM_THREADS=1 python benchmarks/comparisons.py DATA WORK [PART ...]

Each baseline's settings are picked from a few on validation images. Finished runs are kept in WORK.
"""

import argparse
import contextlib
import copy
import hashlib
import shlex
import shutil
import time
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import build, run_stages

from ststorm.errors import InputError
from ststorm.evaluation.disentanglement import disentanglement_table
from ststorm.evaluation.monitor import Monitor
from ststorm.evaluation.protocol import Benchmark, evaluate
from ststorm.evaluation.stored import open_baselines, open_features
from ststorm.hardware import Hardware
from ststorm.params import override, parse_overrides, preset, validate
from ststorm.stages import baselines, embed, files, ingest, partition, pretrain, retakes, stylize
from ststorm.training.loop import fit

SHORT, LONG = 40, 160  # seconds
SOFT = "method=moco moco.jitter=0.2 moco.hue=0 moco.greyscale=0 moco.solarize=0"
USUAL = "method=moco moco.jitter=0.4 moco.hue=0.1 moco.greyscale=0.2 moco.solarize=0.2"
CANDIDATES = {
    "ST-STORM": ["method=ststorm"],
    "MoCo-v3": [
        f"{USUAL} moco.optimizer.name=adamw moco.optimizer.lr=0.002 moco.backbone=resnet18",
        f"{SOFT} moco.optimizer.name=adamw moco.optimizer.lr=0.002 moco.backbone=resnet18",
        f"{SOFT} moco.optimizer.name=adamw moco.optimizer.lr=0.002 moco.backbone=resnet10t",
        f"{SOFT} moco.optimizer.name=muon moco.optimizer.lr=0.001 moco.backbone=resnet10t",
        f"{SOFT} moco.optimizer.name=muon moco.optimizer.lr=0.004 moco.backbone=resnet10t",
    ],
    "I-JEPA": [
        f"method=ijepa ijepa.{each}"
        for each in ("optimizer.lr=0.003", "optimizer.lr=0.001", "edges=false", "min_area=0.3")
    ],
    "MAE": [f"method=mae mae.{each}" for each in ("optimizer.lr=0.003", "optimizer.lr=0.001", "min_area=0.2")],
}
RATES = (0.00001, 0.0001, 0.001)
FROM_PUBLISHED = {
    "MoCo-v3": [f"{SOFT} moco.optimizer.lr={rate}" for rate in RATES],
    "I-JEPA": [f"method=ijepa ijepa.optimizer.lr={rate}" for rate in RATES],
}
PAPERS_LOSS = "hygdl.alignment=mse hygdl.projector=false hygdl.jitter=0 loss.distill=0.15"
DOMAINS = ("art_painting", "cartoon", "photo", "sketch")


class Data:
    """One data set, split and stylized, with a folder for each run on it."""

    def __init__(self, name, settings="", pretrained=False):
        self.document = override(preset("cpu", pretrained), parse_overrides(shlex.split(settings)))
        self.folder = given.work.resolve() / _short(f"{name} {settings} {pretrained}")
        self.candidates = FROM_PUBLISHED if pretrained else CANDIDATES
        self.branches = ["content"] if name == "pacs" else ["style", "content", "fused"]
        if not (self.folder / "ready").exists():
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
            (self.folder / "data").symlink_to(given.data.resolve() / name)
            run_stages(self.folder, self.document, ingest, retakes, partition, stylize)
            (self.folder / "ready").touch()
        with contextlib.chdir(self.folder):
            self.benchmark = Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS)

    def features(self, settings, seconds=None, seed=0):
        document = self._with(f"{settings} seed={seed}")
        folder = self.folder / _short(f"{settings} {seconds} {seed}")
        if not (folder / files.EMBED / "settings.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "outputs").mkdir(parents=True)
            for made in [*(self.folder / "outputs").iterdir(), self.folder / "data"]:
                (folder / made.relative_to(self.folder)).symlink_to(made)
            document = override(document, {"train.epochs": self._epochs(settings, seconds)} if seconds else {})
            with patch.object(Monitor, "refuse_collapse", _only_naming(Monitor.refuse_collapse, settings)):
                taken = _cpu_seconds(lambda: run_stages(folder, document, pretrain))
            files.write_json(folder / "seconds.json", taken)
            run_stages(folder, document, baselines, embed)
        sets = open_features(folder / files.EMBED) | open_baselines(folder / files.BASELINES)
        return sets, files.read_json(folder / "seconds.json")

    def _with(self, settings):
        return override(copy.deepcopy(self.document), parse_overrides(shlex.split(settings)))

    def _epochs(self, settings, seconds):
        """Each setting's rate is measured once, so that its seeds train alike."""
        kept = self.folder / f"{_short(settings)}.json"
        if not kept.exists():
            params = validate(self._with(f"{settings} train.epochs=1"))
            method, plan = build(params, Hardware("cpu"), steps=10)
            taken = min(_cpu_seconds(lambda: fit(method, plan, Hardware("cpu"))) for _ in range(2))
            files.write_json(kept, plan.images / taken)
        return max(1, round(seconds * files.read_json(kept) / (self.benchmark.splits.split == "train").sum()))

    def scores(self, settings, seconds=None, seed=0, percents=(1, 10, 100), names=None):
        sets, taken = self.features(settings, seconds, seed)
        names = names or [*self.branches, f"untrained_{self.branches[0]}"]
        probe = validate(self.document).probe
        return evaluate({name: sets[name] for name in names}, self.benchmark, probe, percents).assign(seconds=taken)

    @cache  # noqa: B019
    def tuned(self, method, percent):
        def validation(settings):
            table = self.scores(settings, SHORT, percents=[percent], names=self.branches[:2])
            best = table[table.subset == "validation"].macro_f1.max()
            print(f"On validation images, {settings}: {100 * best:.1f}", flush=True)
            return best

        return max(self.candidates[method], key=validation)


def _only_naming(guard, settings):
    """A run that the stage would refuse is still scored here."""

    def check(*arguments):
        try:
            guard(*arguments)
        except InputError:
            print(f"Collapsed: {settings}", flush=True)

    return check


def _cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def _short(text):
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def show(title, tables, columns="percent", metric="macro_f1", subset="test"):
    """`tables` are pairs of a row's name and its scores. Those of one name are seeds, unless `columns` parts them."""
    table = pd.concat([scores.assign(row=row) for row, scores in tables]).query("subset == @subset")

    def spread(values):
        return f"{100 * values.mean():.1f}" + (f" ± {100 * values.std():.1f}" if len(values) > 1 else "")

    shown = table.pivot_table(metric, ["row", "features"], columns, aggfunc=spread, sort=False)
    shown["seconds"] = table.groupby(["row", "features"]).seconds.mean().round()
    print(f"\n{title}\n{shown.to_string()}\n", flush=True)


@cache
def weapd():
    return Data("weapd")


@cache
def pacs(target):
    return Data("pacs", f"stylize.strength=1 stylize.views=1 partition.label_draws=1 partition.targets=[{target}]")


def ranking():
    data, methods = weapd(), ("ST-STORM", "MoCo-v3", "I-JEPA")
    runs = [(name, data.scores(data.tuned(name, 10), SHORT, seed)) for name in methods for seed in range(3)]
    show("WEAPD, from scratch", runs)


def longer():
    frozen = "method=ststorm baselines.models=[resnet18.a1_in1k]"
    for title, data in (("WEAPD", weapd()), ("HAM10000", Data("ham10000", "data.tasks=[dx]"))):
        runs = [("ST-STORM", data.scores(frozen, LONG)), ("MoCo-v3", data.scores(weapd().tuned("MoCo-v3", 10), LONG))]
        runs += [("ImageNet", data.scores(frozen, LONG, names=["resnet18_a1_in1k", "resnet18_a1_in1k_style_pooled"]))]
        show(f"{title}, from scratch, for longer", runs)


def pretrained():
    data = Data("weapd", "model.backbone=vit_small_patch14_dinov2", pretrained=True)
    runs = [(name, data.scores(data.tuned(name, 10), SHORT)) for name in FROM_PUBLISHED]
    show("WEAPD, from DINOv2-S", [("ST-STORM", data.scores("method=ststorm")), *runs])


def losses():
    idle = " ".join(f"loss.{term}=0" for term in ("adversarial", "style_tokens", "reconstruction", "patch_nce"))
    both = "loss.fft=0.1 loss.swd=0.05"
    variants = {"with FFT and SWD": both, "the preset": "", "no JEPA": "loss.jepa=0", "no generator": idle}
    runs = [
        (name, weapd().scores(f"{settings} train.epochs=5", seed=seed, names=["style", "untrained_style"]))
        for name, settings in variants.items()
        for seed in range(2)
    ]
    show("ST-STORM's losses on WEAPD", runs)


def domains():
    mae = pacs(DOMAINS[0]).tuned("MAE", 100)
    variants = {"HyGDL, InfoNCE": "method=hygdl", "HyGDL, the paper's loss": f"method=hygdl {PAPERS_LOSS}", "MAE": mae}
    variants |= {"MAE, bss": f"{mae} mae.restyle=bss", "MAE, stylized": f"{mae} mae.restyle=stylizer"}
    runs = [
        (name, pacs(target).scores(settings, SHORT, percents=[100]).assign(target=target))
        for target in DOMAINS
        for name, settings in variants.items()
    ]
    show("PACS, each domain held out", runs, "target", "accuracy")
    show("The same, on the sources' validation images", runs, "target", "accuracy", "validation")


def hygdl():
    variants = {"the preset": "", "no distillation": "loss.distill=0", "no cross term": "loss.cross_reconstruction=0"}
    variants |= {"no reconstruction": "loss.self_reconstruction=0 loss.cross_reconstruction=0"}
    variants |= {"no projector": "hygdl.projector=false"}
    data, rows = pacs("cartoon"), []
    domain_of, probe = pd.read_parquet(data.folder / files.MANIFEST).domain, validate(data.document).probe
    for (name, settings), seed in ((variant, seed) for variant in variants.items() for seed in range(2)):
        sets, _ = data.features(f"method=hygdl train.epochs=5 {settings}", seed=seed)
        sets = {branch: parts for branch, parts in sets.items() if "fused" not in branch}
        scores = evaluate(sets, data.benchmark, probe, [100])
        table = disentanglement_table(sets, data.benchmark, scores, domain_of, probe).set_index("features")
        accuracy = scores.pivot_table("accuracy", "features", "subset")[["test", "validation"]]
        rows.append(accuracy.join(table[["domain", "restyle_shift"]]).assign(row=name))
    means = pd.concat(rows).groupby(["row", "features"], sort=False).agg(["mean", np.ptp])
    print(f"\nHyGDL's parts, with cartoon held out\n{(100 * means).round(1).to_string()}\n", flush=True)


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (ranking, longer, pretrained, losses, domains, hygdl)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    given = parser.parse_args()
    for part in given.parts:
        PARTS[part]()
