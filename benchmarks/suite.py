"""The six sets that few-label results are measured on, as projects with 30% of each withheld by group."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import run_stages

import ststorm
from ststorm.data.decode import store_side
from ststorm.data.decoding import decode_files, pixel_keys
from ststorm.data.ingest import ingest as read_images
from ststorm.data.related.retakes import find_retakes
from ststorm.data.related.units import find_units
from ststorm.data.splits import uniform
from ststorm.data.store import ROWS, Shards
from ststorm.data.tiles import choose_size
from ststorm.encoders.features import gather, with_spots
from ststorm.encoders.weights import load_network, save_network
from ststorm.evaluation.assembly import assemble
from ststorm.evaluation.embedding import embed_twins
from ststorm.evaluation.metrics import scores
from ststorm.evaluation.outcomes import verdict
from ststorm.evaluation.protocol import Benchmark, rank_classes
from ststorm.evaluation.screening import set_screens
from ststorm.evaluation.selection import select_heads
from ststorm.evaluation.spotting import Originals, in_detail
from ststorm.evaluation.stored import open_features
from ststorm.evaluation.suggestion import suggest
from ststorm.hardware import Hardware
from ststorm.inference.saved import SavedModel
from ststorm.params import override, preset, read_presets, validate
from ststorm.stages import files, ingest, partition, pretrain, retakes, stylize

# Each set's table, with its columns of labels and groups. The others are class folders.
TABLES = {
    "tiles": ("labels/tiles-by-tile.csv", "label", "tile_id"),
    "coffee": ("coffee/labels.csv", "label", "leaf_id"),
    "ham10000": ("ham10000/HAM10000_metadata.csv", "dx", "lesion_id"),
}
SETS = ("tiles", "coffee", "eurosat", "weapd", "ccsn", "ham10000")
WITHHELD = 0.3
MAX_IMAGES = 2000


def defaults(settings=None):
    return override(preset("cpu", pretrained=True), settings or {})


class Suite:
    """One set. `images` has `path`, `sha`, `label`, `group` ("" if none is published) and `unit`."""

    def __init__(self, data, name, work):
        self.name, self.root, self.work = name, Path(data, name).resolve(), Path(work).resolve()
        kept = self.work / f"{name}.parquet"
        if not kept.exists():
            self._read(Path(data).resolve()).to_parquet(kept)
        self.images = pd.read_parquet(kept)
        data = validate(defaults()).data
        self.files = [self.root / path for path in self.images.path]
        self.store = self.decoded(data)
        budget = read_presets()["cpu-pretrained"]["detail_megapixels"] * 10**6
        self.detail_size = choose_size(self.files, data.image_size, budget)[0]  # as `init` does
        os.environ["DVC_ROOT"] = str(self.work)  # so that all projects share what the backbone has encoded

    def _read(self, data):
        table, task, group = TABLES.get(self.name, (None, "label", None))
        settings = {"data.labels": table and str(data / table), "data.tasks": task, "data.group": group}
        options = validate(defaults(settings)).data
        read = read_images(self.root, options, self.work / f"{self.name}-decoded-{store_side(options.image_size)}")
        images = read.manifest.assign(label=read.labels[task])
        # Withheld images must be independent, so retakes that no published group covers go together too.
        retakes, no_split = find_retakes(read.images), np.full(len(images), "")
        images["unit"] = find_units(images, {"appearance": retakes}, no_split, no_split).of_image
        images = images[uniform(images.unit, "cut") < MAX_IMAGES / len(images)]
        return images[["path", "sha", "label", "group", "unit"]].reset_index(drop=True)

    def decoded(self, data):
        side = store_side(data.image_size)
        folder = self.work / f"{self.name}-decoded-{side}"
        if not (folder / ROWS).exists():
            decode_files(list(map(str, self.files)), folder, side, data.margins)
        return Shards(folder).select(pixel_keys(self.images.sha, side, data.margins))

    def in_detail(self, encoder, size, training=None, validation=None):
        names, shas = self.images.path.to_numpy(object), self.images.sha.to_numpy(object)
        originals = Originals(self.root, names, shas, [0.0] * 4, training, validation)
        return in_detail(encoder, originals, size, self.detail_size, Hardware("cpu"), files.feature_cache())

    def is_withheld(self, draw):
        return uniform(self.images.unit, f"withheld/{draw}") < WITHHELD


class Project:
    """A set's other images with no labels, under random names, pretrained. It is given only HAM10000's groups."""

    def __init__(self, suite, draw=0, settings=None):
        self.suite, self.labels = suite, suite.images.label.to_numpy(object)
        self.withheld = np.flatnonzero(suite.is_withheld(draw))
        changes = [f"{key}={value}" for key, value in (settings or {}).items()]
        self.folder = suite.work / "-".join([suite.name, str(draw), *changes])
        unlabelled = {"data.tasks": [], "data.labels": None, "partition.seed": draw, "spots.size": suite.detail_size}
        if suite.name == "ham10000":
            unlabelled |= {"data.labels": "lesions.csv", "data.group": "lesion_id"}
        document = defaults(unlabelled | (settings or {}))
        self.params = validate(document)
        if not (self.folder / files.EMBED / "names.txt").exists():
            self._run(document)
        self.splits = pd.read_parquet(self.folder / files.SPLITS)
        self.rows = pd.read_parquet(self.folder / files.MANIFEST).path.str[:5].astype(int).to_numpy(copy=True)
        stored = open_features(self.folder / files.EMBED)
        self.everything = {name: [torch.from_numpy(part[:]) for part in parts] for name, parts in stored.items()}
        if self.params.spots.size:
            self.spots, features = self._spots()
            self.everything = with_spots(self.everything, features)
        self.sets = {name: [part[self.rows] for part in parts] for name, parts in self.everything.items()}

    def _run(self, document):
        """The stages as far as `pretrain`, and then the features of the whole set."""
        suite, own = self.suite, self.suite.images.drop(self.withheld)
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "data").mkdir(parents=True)
        names = [f"{row:05}{Path(path).suffix}" for row, path in own.path.items()]
        for name, path in zip(names, own.path, strict=True):
            (self.folder / "data" / name).symlink_to(suite.root / path)
        if suite.name == "ham10000":
            pd.DataFrame({"image": names, "lesion_id": own.group}).to_csv(self.folder / "data/lesions.csv", index=False)
        run_stages(self.folder, document, ingest, retakes, partition, stylize, pretrain)
        with contextlib.chdir(self.folder):
            store, every = suite.decoded(self.params.data), np.arange(len(suite.images))
            embed_twins(files.ENCODERS, store, every, self.params, files.EMBED, files.feature_cache())
        for bulky in (files.IMAGES, files.VIEWS, files.STYLIZE, files.TARGETS):
            shutil.rmtree(self.folder / bulky)
        (self.folder / files.ENCODERS["untrained_"]).unlink()

    def _spots(self):
        """As the `spots` stage learns them, but for the whole set. No loss weight changes them."""
        suite, params = self.suite, self.params
        kept = suite.work / f"{suite.name}-{params.partition.seed}-{params.backbone}-{params.data.image_size}-spots"
        if not kept.with_suffix(".npy").exists():
            training, validation = (self.rows[self.splits.drawn == name] for name in ("train", "validation"))
            with suite.in_detail(self.encoder(), params.data.image_size, training, validation) as detail:
                spots = detail.learn()
                save_network(spots, kept)
                np.save(kept, torch.cat([part for _, part in detail.spots(spots, np.arange(len(suite.images)))]))
        return load_network(kept), torch.from_numpy(np.load(kept.with_suffix(".npy")))

    def encoder(self):
        return load_network(self.folder / files.ENCODERS[""])

    def model(self, selected, spots):
        """As `ststorm.load` would give it, with this head."""
        facts = {"method": "ststorm", "commit": "", "data_hash": "", "precision": Hardware("cpu").precision}
        size, stylizer = self.params.data.image_size, load_network(self.folder / files.STYLIZER)
        facts["detail_size"] = self.params.spots.size
        description, readout = assemble(self.params, self.sets, {"task": selected}, self.splits, size, **facts)
        with tempfile.TemporaryDirectory() as folder:
            SavedModel(description, self.encoder(), readout, stylizer, spots={"detail": spots}).save(Path(folder))
            return ststorm.load(folder, "cpu")

    def names(self, places):
        """The project's labels, once the images at `places` have been given theirs."""
        return np.where(np.isin(np.arange(len(self.rows)), places), self.labels[self.rows], "")

    def random_order(self, seed):
        return np.random.default_rng(seed).permutation(len(self.rows))

    def suggested_order(self, seed, rounds):
        """The places that `suggest` asks for, in rounds of these sizes, each labelled before the next."""
        places = []
        for count in rounds:
            names = self.names(places)
            benchmark = Benchmark(pd.DataFrame({"task": names}), self.splits)
            places += suggest(self.sets, benchmark, names == "", count, self.params.probe, seed).index.tolist()
        return np.array(places)

    def fit(self, names, seed, spots=True, **changes):
        """The saved head, its verdict, and its macro-F1 on the withheld images. `changes` are to `probe`."""
        sets = {name: parts for name, parts in self.sets.items() if spots or "spots" not in name}
        selected, found = fit(sets, names, self.splits, self.params.probe.model_copy(update=changes), seed)
        return selected, found, self.score(selected.head, self.everything[found["chosen"]])

    def score(self, head, parts):
        guesses = rank_classes(head, gather(parts, self.withheld))[:, 0]
        return scores(self.labels[self.withheld], guesses)["macro_f1"]


def fit(sets, names, splits, probe, seed):
    """What the `probe` stage does: the saved head, and its verdict."""
    benchmark = Benchmark(pd.DataFrame({"task": names}), splits)
    _, selected = select_heads(sets, benchmark, probe, seed)
    set_screens(selected, probe)
    return selected["task"], verdict(selected["task"], sets, splits.is_cut.to_numpy(), probe)
