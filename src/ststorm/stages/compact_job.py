"""The `compact` stage's work: run the teacher once, train the student, and save it as an ordinary model."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ststorm.config import Params
from ststorm.data.batches import ImageSet
from ststorm.data.decode import store_side
from ststorm.data.decoding import decode_files
from ststorm.data.store import ROWS, Store, chunks, open_store
from ststorm.encoders.features import IMAGES_PER_SHARD, FeatureSets, extract, with_spots
from ststorm.encoders.tokens import TokenEncoder
from ststorm.encoders.weights import save_network
from ststorm.evaluation import wording
from ststorm.evaluation.classifier import Classifier
from ststorm.evaluation.distillation import distil, small_encoder
from ststorm.evaluation.embedding import embed_twins
from ststorm.evaluation.lessons import Lesson, plan_lessons, students_head
from ststorm.evaluation.outcomes import verdict
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.spotting import Originals
from ststorm.evaluation.stored import distinct, open_features, write_features, write_rows
from ststorm.evaluation.tables import usual_features
from ststorm.hardware import Hardware
from ststorm.inference.inputs import list_items
from ststorm.inference.model import Model
from ststorm.progress import say
from ststorm.stages import files
from ststorm.stages.candidates import Candidate, add_one_class, write_model
from ststorm.stages.originals import read_originals
from ststorm.stages.resuming import checkpoint_folder, keep_precision
from ststorm.training.checkpoint import Checkpoint
from ststorm.training.cluster import training_hardware
from ststorm.training.memory import within_memory

TIMED_IMAGES = 48


def make_compact(params: Params) -> dict[str, Any] | None:
    """Returns what the report shows, or None on any rank but the first."""
    hardware, originals = training_hardware(params.train), read_originals(params.data.margins)
    teacher, benchmark = (
        Model(files.MODEL, hardware.device.type),
        Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS),
    )
    training = np.flatnonzero(benchmark.splits.split == "train")
    encoder, size = small_encoder(params, teacher.saved.reads_detail)
    with (
        checkpoint_folder("compact", hardware.rank) as folder,
        within_memory(hardware, "compact.batch_size"),
        tempfile.TemporaryDirectory() as scratch,
        _pixels(originals, size, params.data.image_size) as pixels,
    ):
        keep_precision(folder, hardware)
        rows = np.union1d(training, np.load(files.EMBEDDED))
        sets = _teachers_features(teacher, originals, rows, params, Path(scratch, "teacher"))
        tasks = enumerate(teacher.description.tasks)
        heads = [(task, teacher.saved.head(number)) for number, task in tasks if task.features != "oddity"]
        lessons = plan_lessons(heads, sets, benchmark, params.probe)
        features = lessons[0].teacher.parts if lessons else sets[usual_features(sets)]
        images, checkpoint = ImageSet(pixels, training), Checkpoint(folder / "state.pt")
        student, history = distil(encoder, lessons, features, images, size, params, hardware, checkpoint)
        if hardware.rank:
            return None

        exact = Hardware(hardware.device.type, "fp32")  # a small network gains little from less
        sets = _students_features(student, pixels, size, exact, Path(scratch, "student"))
        candidate = Candidate(Path(scratch, "encoder"), size, sets, {})
        save_network(student.encoder, candidate.encoder)
        verdicts = _save(candidate, student, lessons, teacher, params, benchmark, exact)

    timed, compact = originals.files(training[:TIMED_IMAGES]), Model(files.COMPACT, hardware.device.type)
    return {
        "backbone": encoder.spec["backbone"],
        "size": size,
        "epochs": len(history),
        "seconds": round(sum(record["seconds"] for record in history), 1),
        "hardware": exact.name,
        "milliseconds": {"teacher": _milliseconds(teacher, timed), "compact": _milliseconds(compact, timed)},
        "tasks": verdicts,
    }


def _save(
    candidate: Candidate,
    student: Classifier,
    lessons: list[Lesson],
    teacher: Model,
    params: Params,
    benchmark: Benchmark,
    hardware: Hardware,
) -> dict[str, Any]:
    """Gives it its heads, and returns their verdicts."""
    about, probe, compared = teacher.description, params.probe, dict[str, Any]()
    for lesson in lessons:
        task, features = lesson.task.name, candidate.sets["content"]
        candidate.selected[task], compared[task] = students_head(lesson, student, features, benchmark, probe.catch)
    for task in (each.name for each in about.tasks if each.features == "oddity"):
        add_one_class(candidate, benchmark, task, about.detail_size, params, hardware)
    facts = about.model_dump(include={"method", "commit", "data_hash"}) | {"precision": hardware.precision}
    write_model(files.COMPACT, candidate, params, benchmark.splits, hardware, facts)
    verdicts, is_cut = {}, benchmark.splits.is_cut.to_numpy()
    for task, selected in candidate.selected.items():
        verdicts[task] = verdict(selected, candidate.sets, is_cut, probe) | compared.get(task, {})
        say(" ".join(wording.about_compact(task, verdicts[task])))
    return verdicts


@contextmanager
def _pixels(originals: Originals, size: int, stored_for: int) -> Iterator[Store]:
    """Every image as the student will meet it, so decoded anew unless the store holds that."""
    if size == stored_for:
        yield open_store(files.IMAGES)
        return
    with tempfile.TemporaryDirectory() as scratch:
        paths = list(map(str, originals.files(np.arange(len(originals.shas)))))
        yield decode_files(paths, Path(scratch), store_side(size), originals.margins).images


def _teachers_features(
    teacher: Model, originals: Originals, rows: np.ndarray, params: Params, folder: Path
) -> FeatureSets:
    keys, saved = np.load(files.IMAGES / ROWS), teacher.saved
    in_detail = any("spots" in task.features for task in saved.description.tasks)
    if isinstance(saved.encoder, TokenEncoder) and not in_detail:  # its backbone's features are mostly cached
        encoder = {"": files.MODEL / "encoder.safetensors"}
        embed_twins(encoder, open_store(files.IMAGES), rows, params, folder, files.feature_cache())
        return open_features(folder)
    branches, names = list(saved.description.spaces), [*saved.description.spaces, *["spots"] * in_detail]
    for part in chunks(distinct(keys, rows), IMAGES_PER_SHARD):
        blocks = teacher.runner.features(list_items(originals.files(part)), branches, in_detail)
        vectors = [saved.vectors(features) for _, features in blocks]
        write_features(folder, keys[part], {name: torch.cat([each[name][0] for each in vectors]) for name in names})
    write_rows(folder, keys, names)
    sets = open_features(folder)
    return with_spots(sets, *sets["spots"]) if in_detail else sets


def _students_features(student: Classifier, pixels: Store, size: int, hardware: Hardware, folder: Path) -> FeatureSets:
    for part in chunks(distinct(pixels.keys, np.load(files.EMBEDDED)), IMAGES_PER_SHARD):
        write_features(folder, pixels.keys[part], extract(student.encoder, [ImageSet(pixels, part)], size, hardware))
    write_rows(folder, pixels.keys, ["content"])
    return open_features(folder)


def _milliseconds(model: Model, paths: list[Path]) -> float:
    """For each file, decoding included, once the first few have warmed it up."""
    use = model.predict if model.tasks else model.embed
    use(paths[:16])
    start = time.perf_counter()
    use(paths)
    return round(1000 * (time.perf_counter() - start) / len(paths), 2)
