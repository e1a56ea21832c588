"""How far an ONNX export agrees with `predict` on real pictures, prepared as the manual says."""

from pathlib import Path

import numpy as np

from ststorm.data.decode import decode_whole, kept_box
from ststorm.inference.export import open_session
from ststorm.inference.inputs import Item, opened
from ststorm.inference.running import Runner

MAX_IMAGES, MAX_IN_DETAIL = 200, 40


def compare(runner: Runner, exported: Path, items: list[Item]) -> str:
    """In words, for an even sample of `items`."""
    about, session = runner.about, open_session(exported)
    items = items[:: -(-len(items) // (MAX_IN_DETAIL if runner.saved.reads_detail else MAX_IMAGES))]
    (ours,) = runner.answers(items, len(items))
    names = [f"{task.name}.{output}" for task in about.tasks for output in ("class", "probabilities")]
    same, gap, readable = 0, 0.0, [place for place, error in enumerate(ours.errors) if not error]
    for place in readable:
        picture = decode_whole(opened(items[place]))
        picture = picture.crop(kept_box(picture.size, about.margins))
        picture = picture if runner.saved.reads_detail else picture.resize((about.stored_side, about.stored_side))
        outputs = session.run(names, {"images": np.asarray(picture)[None]})
        pairs = list(zip(ours.tasks, outputs[::2], outputs[1::2], strict=True))
        same += all(answer.picked[place] == picked[0] for answer, picked, _ in pairs)
        gap = max(
            gap, *(np.abs(answer.probabilities[place].numpy() - chances[0]).max() for answer, _, chances in pairs)
        )
    return f"It gives `predict`'s class on {same} of {len(readable)} images, and probabilities within {gap:.2g}."


def about_input(runner: Runner) -> str:
    side = runner.about.stored_side
    if runner.saved.reads_detail:
        return "Its input is uint8 [batch, height, width, 3]: pictures at their own size."
    return f"Its input is uint8 [batch, {side}, {side}, 3]: pictures squeezed to {side} x {side}."
