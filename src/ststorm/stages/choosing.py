"""Which candidate ships: the pretrained encoder, its twin, a frozen baseline, or a fine-tuned network."""

from ststorm.config import Params
from ststorm.encoders.features import FeatureSets, gather
from ststorm.encoders.weights import load_network
from ststorm.evaluation.calibration import calibrate
from ststorm.evaluation.held_out import clear_lead, held_out, labelled_in, training_head
from ststorm.evaluation.one_class import one_class_task
from ststorm.evaluation.protocol import Benchmark
from ststorm.evaluation.screening import set_screens
from ststorm.evaluation.selection import select_heads
from ststorm.evaluation.stored import open_features
from ststorm.evaluation.tables import source_of, usual_features
from ststorm.hardware import Hardware
from ststorm.inference.readout import SPOTS
from ststorm.stages import files
from ststorm.stages.candidates import Candidate, add_one_class


def best_candidate(params: Params, sets: FeatureSets, benchmark: Benchmark, hardware: Hardware) -> Candidate:
    candidate = _best_frozen(params, sets, benchmark)
    candidate = _finetuned_if_better(candidate, params, sets, benchmark)
    set_screens(candidate.selected, params.probe)
    if not candidate.selected and (task := one_class_task(benchmark)):
        add_one_class(candidate, benchmark, task, params.spots.size, params, hardware)
    return candidate


def _best_frozen(params: Params, sets: FeatureSets, benchmark: Benchmark) -> Candidate:
    encoder, selected = select_heads(sets, benchmark, params.probe, params.partition.seed)
    own = {source_of(name)[1]: parts for name, parts in sets.items() if source_of(name)[0] == encoder}
    if encoder not in files.ENCODERS:
        size = files.read_json(files.BASELINES / "sizes.json")[encoder]
        return Candidate(files.BASELINES / f"{encoder}.safetensors", size, own, selected)
    candidate = Candidate(files.ENCODERS[encoder], params.data.image_size, own, selected)
    if encoder == "":
        paths = {reading: files.SPOTS / name for reading, name in SPOTS.items()}
        candidate.spots = {reading: load_network(path) for reading, path in paths.items() if path.exists()}
        candidate.detail_size = params.spots.size
    return candidate


def _finetuned_if_better(frozen: Candidate, params: Params, sets: FeatureSets, benchmark: Benchmark) -> Candidate:
    """Both learn from the training split, and meet on validation images. The test split then scores the winner."""
    folders = [features.parent for features in sorted(files.FINETUNE.glob("*/features"))]
    if not folders or not frozen.selected:
        return frozen
    ((task, probed),) = frozen.selected.items()
    learned, validation, test = (labelled_in(benchmark, task, split) for split in ("train", "validation", "test"))
    rival = training_head(sets, probed.chosen, benchmark, task, params.probe)
    if not rival or not len(validation.rows) or not len(test.rows) or rival.classes != probed.head.classes:
        return frozen
    tuned = {}
    for folder in folders:
        own = open_features(folder / "features")
        tuned[folder] = load_network(folder / "head.safetensors").requires_grad_(False), own[usual_features(own)]
    leads = {folder: clear_lead(own, (rival, sets[probed.chosen]), validation) for folder, own in tuned.items()}
    best = max(leads, key=leads.__getitem__)
    if leads[best] <= 0:
        return frozen
    (head, parts), own = tuned[best], open_features(best / "features")
    selected = held_out(usual_features(own), head, learned, validation, test, lambda rows: head(gather(parts, rows)))
    selected.finetuned = f"from_{best.name.split('_')[1]}"
    calibrate(head, selected.logits[: len(validation.rows)], validation.names, learned.names)
    return Candidate(best / "encoder.safetensors", params.data.image_size, own, {task: selected})
