"""Run a saved model's networks over pictures, a batch at a time."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from ststorm.data.augment import as_float, resize
from ststorm.encoders.base import Features
from ststorm.encoders.features import batch_size
from ststorm.encoders.patches import PatchReader
from ststorm.hardware import Hardware
from ststorm.inference.answers import Answer
from ststorm.inference.inputs import Block, Item, opened, read_blocks
from ststorm.inference.saved import SavedModel
from ststorm.progress import track

# Rounding to bf16 moves a lead in logits, and novelty, by up to about this. Closer calls are made again in fp32.
CLOSE_LOGITS, CLOSE_NOVELTY = 0.25, 0.03


class Answers(NamedTuple):
    names: list[str]
    errors: list[str]
    tasks: list[Answer]
    novelty: Tensor


class Runner:
    def __init__(self, saved: SavedModel, hardware: Hardware) -> None:
        self.saved, self.about, self.hardware = saved, saved.description, hardware
        with torch.no_grad():
            hardware.place(saved.encoder)
        about = self.about
        self.reader = PatchReader(saved.encoder, about.image_size, about.detail_size, about.margins, hardware)

    def answers(self, items: list[Item], rows: int) -> Iterator[Answers]:
        """For about that many `rows` at a time. Their classes are those that fp32 gives."""
        waiting: list[Answers] = []
        for block, features in self.features(items, self.saved.asked_of_encoder, self.saved.reads_detail):
            waiting.append(self.settle(block, features))
            if sum(len(each.names) for each in waiting) >= rows:
                yield _joined(waiting)
                waiting = []
        if waiting:
            yield _joined(waiting)

    @torch.no_grad()
    def settle(self, block: Block, features: Features) -> Answers:
        answers, novelty = self.saved.classify(features)
        if self.hardware.precision != "fp32" and (places := _close_calls(answers, novelty)):
            close = Block([block.items[at] for at in places], block.pixels[places], [block.errors[at] for at in places])
            with self.exactly():
                for name, values in self.encode(close, self.saved.asked_of_encoder, self.saved.reads_detail).items():
                    features[name][places] = values
            answers, novelty = self.saved.classify(features)
        return Answers(block.names, block.errors, answers, novelty)

    def features(
        self, items: list[Item], branches: Collection[str], in_detail: bool
    ) -> Iterator[tuple[Block, Features]]:
        size = batch_size(self.about.image_size, self.hardware)
        # On a CPU, decoding meanwhile would leave the network's threads waiting for one another.
        blocks = read_blocks(items, self.about.stored_side, self.about.margins, size, ahead=self.hardware.is_gpu)
        for block in track(blocks, -(-len(items) // size), "reading images"):
            yield block, self.encode(block, branches, in_detail)

    def encode(self, block: Block, branches: Collection[str], in_detail: bool) -> Features:
        features = self.encode_whole(self.images(block), branches) if branches else {}
        return features | (self.saved.pool("detail", self.kept_in_detail(block)) if in_detail else {})

    def images(self, block: Block) -> Tensor:
        return resize(as_float(self.hardware.upload(torch.from_numpy(block.pixels))), self.about.image_size)

    @torch.no_grad()
    def encode_whole(self, images: Tensor, branches: Collection[str]) -> Features:
        features = self.hardware.encode(self.saved.encoder, images, branches)
        return {name: values.float().cpu() for name, values in features.items()}

    def kept_in_detail(self, block: Block) -> Tensor:
        """Only each picture's most unusual patches so far are held, however many tiles it has."""
        spots = self.saved.spots["detail"]
        kept = spots.nothing_kept(len(block.items))
        for group in self.reader.groups([place for place, error in enumerate(block.errors) if not error]):
            for tile in self.reader.tiles([opened(block.items[place]) for place in group]):
                place = group[tile.picture]
                kept[place] = spots.keep(kept[place, None], tile.patches[None])[0]
        return kept

    @contextmanager
    def exactly(self) -> Iterator[None]:
        usual, self.hardware.precision = self.hardware.precision, "fp32"
        try:
            yield
        finally:
            self.hardware.precision = usual


def _close_calls(answers: list[Answer], novelty: Tensor) -> list[int]:
    margins = torch.stack([each.margin for each in answers]).amin(dim=0)
    return ((margins < CLOSE_LOGITS) | ((novelty - 1).abs() < CLOSE_NOVELTY)).nonzero()[:, 0].tolist()


def _joined(parts: list[Answers]) -> Answers:
    def join(own: tuple[Answer, ...]) -> Answer:
        return Answer(*(torch.cat(values) for values in zip(*own, strict=True) if values[0] is not None))

    names, errors, tasks, novelty = zip(*parts, strict=True)
    return Answers([*chain(*names)], [*chain(*errors)], list(map(join, zip(*tasks, strict=True))), torch.cat(novelty))
