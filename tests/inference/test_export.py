import base64
import subprocess
from contextlib import suppress

import httpx
import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file

import ststorm
from ststorm.networks.edges import edge_maps
from ststorm.project.tools import environment
from ststorm.sample import write_sample
from ststorm.tracking.serving import save_mlflow_model
from tests.helpers import free_port, run_stages, stop_tree, wait_for

pytestmark = pytest.mark.xdist_group("probed")


@pytest.fixture(scope="module")
def hygdl(tmp_path_factory):
    """With no labels, so that both of its branches are exported."""
    project = tmp_path_factory.mktemp("hygdl")
    write_sample(project / "data", 40)
    return run_stages(project, {"method": "hygdl", "data.tasks": []})


@pytest.fixture(params=["probed", "hygdl"])
def project(request):
    return request.getfixturevalue(request.param)


@pytest.mark.slow
def test_onnx_on_pictures_prepared_as_the_manual_says_agrees_with_the_model(project, tmp_path):
    model, files = ststorm.load(project), sorted((project / "data/images").iterdir())[:3]
    model.hardware.precision = "fp32"
    model.export_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    side = session.get_inputs()[0].shape[1]
    batch = np.stack([Image.open(file).convert("RGB").resize((side, side)) for file in files])
    outputs = dict(
        zip([each.name for each in session.get_outputs()], session.run(None, {"images": batch}), strict=True)
    )
    for branch in model.saved.deciding_branches:
        assert outputs[branch] == pytest.approx(model.embed(files, branch), abs=1e-3)
    for task, classes in model.tasks.items():
        assert [classes[number] for number in outputs[f"{task}.class"]] == list(model.predict(files)[task])


def test_timm_loads_the_backbone_strictly(project, tmp_path):
    model = ststorm.load(project)
    (folder,) = model.export_backbones(tmp_path)
    net = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    net.load_state_dict(load_file(folder / "model.safetensors"), strict=True)
    mean, std = (torch.tensor(net.pretrained_cfg[key]).view(-1, 1, 1) for key in ("mean", "std"))
    images = torch.rand(2, 3, 32, 32)
    inputs = edge_maps(images, cell=4) if model.description.method == "hygdl" else images
    assert list(inputs.shape[1:]) == list(net.pretrained_cfg["input_size"])
    vectors = net((inputs - mean) / std)
    if model.description.method == "hygdl":
        vectors = torch.cat([vectors, net.forward_features((inputs - mean) / std)[:, 1:].mean(dim=1)], dim=1)
    assert torch.allclose(vectors, model.saved.encoder(images)["content"], atol=1e-4)


def test_mlflow_serves_it(probed, tmp_path):
    model, file, port = ststorm.load(probed), probed / "data/images/scene_0000.bmp", free_port()
    save_mlflow_model(model, tmp_path / "served")
    command = f"mlflow models serve -m served --env-manager local --port {port}".split()
    request = {"dataframe_records": [{"image": base64.b64encode(file.read_bytes()).decode()}, {"image": str(file)}]}

    def ask():
        with suppress(httpx.ConnectError):
            return httpx.post(f"http://127.0.0.1:{port}/invocations", json=request, timeout=60).json()

    server = subprocess.Popen(command, cwd=tmp_path, env=environment())
    try:
        good, path = wait_for(ask)["predictions"]
    finally:
        stop_tree(server)
    assert (good["weather"], good["error"]) == (model.predict(file).weather[0], "")
    assert path["weather"] is None  # the server's own files are out of reach
    assert path["error"]
