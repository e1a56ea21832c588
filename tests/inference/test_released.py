"""Models saved by an earlier release give the answers that they gave then.

`released/FORMAT-METHOD.json` holds a model's layout as that release saved it, and what that release
answered with the weights of `made_up`. They stand in for megabytes of trained ones.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import ststorm
from ststorm.encoders.weights import ENCODERS
from ststorm.inference.readout import FORMAT_VERSION
from tests.helpers import picture

RECORDS = sorted(Path(__file__).with_name("released").glob("*.json"))


def made_up(name, shape):
    """Matrices keep their input's scale, and variances are positive."""
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)  # a stream that NumPy never changes
    values = values * (3 / np.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.6 + values / 2
    return np.array(values, np.float32)


def rebuild(record, folder):
    (folder / "model.json").write_text(json.dumps(record["description"]))
    for part, layout in record["files"].items():
        weights = {name: made_up(name, shape) for name, shape in layout["shapes"].items()}
        save_file(weights, folder / part, layout["metadata"])
    return ststorm.load(folder, "cpu")


def answers(model):
    pictures = [picture(0), picture(1)]
    return {
        "probabilities": model.predict(pictures, probabilities=True).filter(like="=").to_numpy(float),
        "stylized": np.asarray(model.stylize(*pictures))[::24, ::32] / 255,
        **{branch: model.embed(pictures, branch)[:, :6] for branch in model.description.spaces},
    }


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_released_model_answers_as_it_did(path, tmp_path):
    record = json.loads(path.read_bytes())
    found = answers(rebuild(record, tmp_path))
    for name, expected in record["answers"].items():
        assert found[name] == pytest.approx(np.array(expected), abs=5e-3 if name == "stylized" else 1e-3), name


def test_each_encoder_has_a_record_of_each_format_since_it_came():
    layouts = [json.loads(path.read_bytes()) for path in RECORDS]
    networks = [json.loads(each["files"]["encoder.safetensors"]["metadata"]["network"]) for each in layouts]
    recorded = {
        (each["description"]["format_version"], net["type"]) for each, net in zip(layouts, networks, strict=True)
    }
    first = {kind.__name__: 1 for kind in ENCODERS} | dict.fromkeys(["TokenEncoder", "PooledTimm", "PooledVit"], 4)
    # Format 4 only added encoders.
    assert recorded >= {(number, kind) for kind, since in first.items() for number in {*range(since, 4), since}}
    assert max(recorded)[0] == FORMAT_VERSION
