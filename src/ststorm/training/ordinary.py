"""Learn from unlabelled pictures which patches are ordinary, and what kinds of unusual ones there are."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ststorm.encoders.features import scaling
from ststorm.encoders.spots import Spots

Patches = np.ndarray  # one picture's, [tiles, patches, width]
CENTRES, KINDS, AXES = 384, 480, 256
ORDINARY = 0.5  # the share of centres that are kept; defects get centres too, but in few pictures
SAMPLE, ROUNDS = 32_000, 8  # patches that k-means sees, and its steps
MAX_PICTURES = 1500
KIND_PATCHES = 4  # of each picture
WHITENING = 0.25  # an axis is shrunk by this power of its variance
FAMILIAR, MARGIN = 0.995, 1.05  # the limit lies this far above that share of held-out pictures


def learn_spots(training: Sequence[Patches], held_out: Sequence[Patches], ordinary: float = ORDINARY) -> Spots:
    spots = learn_centres(training, ordinary)
    kept = kept_patches(spots, training)
    distances = kept[..., 0][kept[..., 0] > 0]  # a small picture has fewer patches than places for them
    spots.level = torch.stack([distances.mean(), distances.std(correction=0) + 1e-6]).nan_to_num(1)
    directions = F.normalize(kept[:, :KIND_PATCHES, 1:].flatten(0, 1) @ spots.axes)
    spots.kinds = F.normalize(k_means(directions, len(spots.kinds))[0])
    spots.typical.zero_()
    spots.typical = torch.cat([spots(part) for part in kept.split(256)]).mean(dim=0)
    spots.limit = familiar_limit(spots.oddity(kept_patches(spots, held_out) if len(held_out) else kept))
    return spots


def familiar_limit(oddities: Tensor) -> Tensor:
    return (MARGIN * oddities.quantile(FAMILIAR, interpolation="higher")).clamp(min=1e-6)


def learn_centres(pictures: Sequence[Patches], ordinary: float) -> Spots:
    """Enough to measure patches by."""
    rng, share = np.random.default_rng(0), -(-SAMPLE // len(pictures))
    samples = []
    for picture in pictures:
        every = picture.reshape(-1, picture.shape[-1])
        samples.append(torch.from_numpy(every[np.sort(rng.permutation(len(every))[:share])]).float())
    sample, owners = torch.cat(samples), np.repeat(np.arange(len(samples)), list(map(len, samples)))
    mean, spread = scaling(sample)
    sample = sample.sub_(mean).div_(spread)

    centres, nearest = k_means(sample, min(CENTRES, max(1, len(sample) // 8)))
    is_in = torch.zeros(len(centres), len(pictures))
    is_in[nearest, torch.from_numpy(owners)] = 1
    support = is_in.sum(dim=1) + nearest.bincount(minlength=len(centres)) / len(sample)  # patches break a tie
    centres = centres[support.topk(max(1, round(ordinary * len(centres)))).indices]

    some = sample[:: -(-len(sample) // 8000)]
    variances, axes = torch.linalg.eigh(some.T @ some / len(some))
    axes = axes[:, -AXES:] / (variances[-AXES:].clamp(min=0) + 1e-3) ** WHITENING
    spots = Spots(len(mean), len(centres), axes.shape[1], min(KINDS, KIND_PATCHES * len(pictures)))
    spots.mean, spots.spread, spots.centres, spots.axes = mean, spread, centres, axes
    return spots


def kept_patches(spots: Spots, pictures: Sequence[Patches]) -> Tensor:
    """[picture, KEPT, 1 + width]."""
    return torch.cat([spots.keep_of(_tiles(picture)) for picture in pictures])


def _tiles(picture: Patches) -> Iterator[Tensor]:
    return (torch.from_numpy(np.array(tile)) for tile in picture)


def k_means(points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Centres [count, width] and each point's nearest. scikit-learn's takes seconds to import, and longer to run."""
    centres = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:count]]
    for _ in range(ROUNDS):
        nearest = torch.addmm(centres.square().sum(dim=1), points, centres.T, alpha=-2).argmin(dim=1)
        sizes = nearest.bincount(minlength=count)[:, None]
        centres = torch.where(sizes > 0, torch.zeros_like(centres).index_add_(0, nearest, points) / sizes, centres)
    return centres, nearest
