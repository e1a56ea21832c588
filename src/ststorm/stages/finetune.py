"""Fine-tune the whole encoder, when params ask for it."""

from itertools import product

from ststorm.config import Params
from ststorm.stages import files


def run(params: Params) -> None:
    files.write_json(files.FINETUNE / "scores.json", _scores(params) if params.finetune.epochs else [])


def _scores(params: Params) -> list[dict]:
    # Imported here, so that a pipeline with no fine-tuning does not wait for PyTorch.
    import torch
    from safetensors.torch import save_file

    from ststorm.data.batches import Shelf
    from ststorm.data.fractions import labelled_rows
    from ststorm.data.store import open_store
    from ststorm.evaluation.finetuning import finetune, rank_images
    from ststorm.evaluation.protocol import Benchmark
    from ststorm.progress import say
    from ststorm.training.hardware import Hardware
    from ststorm.training.weights import blank_encoder, load_encoder, plain_weights

    benchmark = Benchmark.read(files.LABELS, files.SPLITS, files.FRACTIONS)
    store, size = open_store(files.IMAGES), params.data.image_size
    hardware, records = Hardware(params.train.device, params.train.precision), []
    jobs = product(enumerate(benchmark.labels), params.finetune.starts, params.finetune.fractions)
    for (number, task), start, percent in jobs:
        say(f"Fine-tuning for {task} from {start} weights, with {percent}% of the labels")
        torch.manual_seed(params.seed)
        path = files.ENCODERS["untrained_" if start == "untrained" else ""]
        encoder = blank_encoder(path) if start == "random" else load_encoder(path)
        rows = labelled_rows(benchmark.fractions, task, percent)[0]
        classifier, classes = finetune(
            encoder, Shelf(store, rows), benchmark.names(task)[rows], size, params.finetune, params.seed, hardware
        )
        weights = files.fresh(files.FINETUNE / f"{number}_{start}_{percent}.safetensors")
        save_file(plain_weights(classifier), weights, {"classes": "\n".join(classes)})
        for subset, (scored, _) in benchmark.subsets(task, len(store)).items():
            ranked = rank_images(classifier, classes, Shelf(store, scored), size, hardware)
            keys = {"task": task, "features": f"from_{start}", "percent": percent, "subset": subset}
            records.append(keys | benchmark.summarise(task, scored, [ranked]) | {"macro_f1_std": None})
    return records
