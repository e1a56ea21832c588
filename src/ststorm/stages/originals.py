"""The data's own files, for work that needs more detail than the store holds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ststorm.encoders.base import Encoder
from ststorm.encoders.tokens import TokenEncoder
from ststorm.evaluation.spotting import Originals
from ststorm.stages import files


def read_originals(margins: Sequence[float]) -> Originals:
    """A stage that calls this depends on the store, which follows the files' content, and not on their names."""
    manifest, training = pd.read_parquet(files.MANIFEST), pd.read_parquet(files.PRETRAINING).row.to_numpy()
    validation = np.setdiff1d(np.arange(len(manifest)), np.union1d(training, np.load(files.RESTYLED)))
    names, shas = manifest.path.to_numpy(object), manifest.sha.to_numpy(object)
    return Originals(files.DATA, names, shas, margins, training, validation)


def patch_cache(encoder: Encoder) -> Path | None:
    """Only a frozen backbone's patches are worth keeping."""
    return files.feature_cache() if isinstance(encoder, TokenEncoder) else None
