"""Fine-tune the whole encoder, when params ask for it."""

from ststorm.config import Params
from ststorm.stages import files


def run(params: Params) -> None:
    if params.finetune.epochs:
        # Imported here, so that a pipeline with no fine-tuning does not wait for PyTorch.
        from ststorm.stages.finetune_jobs import run_jobs

        run_jobs(params)
    else:
        files.write_json(files.FINETUNE / "scores.json", [])
