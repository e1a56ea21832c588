import datetime
import re
import shutil

import pytest
from dvc.utils.hydra import apply_overrides
from dvc.utils.serialize import load_yaml

from docs import reference
from ststorm.config import Params
from ststorm.errors import InputError
from ststorm.params import flatten, override, parse_overrides, preset, read_presets, read_yaml, validate, write_yaml
from tests.helpers import ROOT, make_params


@pytest.mark.parametrize("pretrained", [False, True])
@pytest.mark.parametrize("name", read_presets())
def test_presets_are_valid_and_survive_being_written(name, pretrained, tmp_path):
    write_yaml(preset(name, pretrained), tmp_path / "params.yaml")
    assert validate(read_yaml(tmp_path / "params.yaml")) == validate(preset(name, pretrained))
    is_pretrained = (pretrained and name != "paper-hygdl") or name.endswith("pretrained")
    assert validate(preset(name, pretrained)).model.pretrained == is_pretrained
    text = (tmp_path / "params.yaml").read_text()
    assert "# 0 skips a term" in text
    assert len(text.splitlines()) <= 120


def test_a_value_is_the_files_or_else_the_presets_or_else_the_papers():
    hygdl = validate({"preset": "cpu", "hygdl": {"optimizer": {"name": "adamw"}}}).hygdl
    assert (hygdl.optimizer.name, hygdl.optimizer.lr, hygdl.mask_ratio) == ("adamw", 0.003, 0.75)
    assert validate({}).hygdl.optimizer.lr == 3e-6


@pytest.mark.parametrize(("name", "method"), [("paper-ststorm", "ststorm"), ("paper-hygdl", "hygdl")])
def test_a_papers_preset_leaves_its_methods_defaults_alone(name, method):
    params = validate(preset(name))
    assert (params.recipe, params.loss) == (getattr(Params(), method), Params().loss)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("loss.jeap=0", "loss.jeap is not a param; allowed there: jepa, "),
        ("sede=1", "sede is not a param; allowed there: preset, method, seed"),
        ("loss.jepa=-1", "loss.jepa = -1.*at least 0"),
        ("loss.jepa=.nan", "loss.jepa = nan.*finite"),
        ("method=simclr", "method = 'simclr'.*'ststorm', 'hygdl', 'moco', 'ijepa' or 'mae'"),
        ("data.image_size=50", "data.image_size = 50.*at least 32, at most 1024, a multiple of 32"),
        ("ststorm.optimizer.lr=0", "ststorm.optimizer.lr = 0.*above 0"),
        ("partition.sources=[photo]", "partition: sources needs targets"),
        ("preset=fast", "unknown preset 'fast'; allowed: paper-ststorm"),
        ("method=mae mae.whiten=false mae.edges=true", "mae.edges has no effect without mae.whiten"),
        ("method=mae mae.whiten=true model.pretrained=true", "mae.whiten has no effect without model.pretrained=false"),
        ("method=mae mae.vit.depth=2 model.backbone=x", "mae.vit.depth has no effect without model.backbone=auto"),
        ("mae.target=stylized", "mae.target has no effect without mae.restyle"),
        ("stylize.adain_steps=5", "stylize.adain_steps has no effect without stylize.stylizer=adain"),
        ("probe.token_weights=[2,1,1,1,1,1]", "probe.token_weights has no effect"),
        ("seed.x=1", "seed is a value"),
        ("train.epochs", "KEY=VALUE"),
    ],
)
def test_a_bad_param_is_named_with_what_it_allows(setting, message):
    with pytest.raises(InputError, match=message):
        validate(override(preset("cpu"), parse_overrides(setting.split())))


def test_values_are_read_as_people_type_them():
    params = make_params(parse_overrides(["mae.optimizer.lr=1e-4", "data.tasks=dx", "+transfer.targets.a=b"]))
    assert (params.mae.optimizer.lr, params.data.tasks, params.transfer.targets) == (1e-4, ["dx"], {"a": "b"})


def test_the_reference_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run `make docs`"


def documented_overrides():
    """Every run of `KEY=VALUE`s in the manual that DVC must take with no +. `init` takes any key."""
    sections = "|".join(Params.model_fields)
    override = rf"(?<![\w+.-])(?:{sections})[\w.]*=[^\s`']+"
    pages = [page.read_text().replace("\\\n", "") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]]
    lines = [line for page in pages for line in page.splitlines() if "ststorm init" not in line]
    shown = [line for line in lines if line.startswith("|") or "-S " in line or "ststorm folds" in line]
    return sorted({run for line in shown for run in re.findall(rf"{override}(?: {override})*", line)})


@pytest.mark.slow
def test_dvc_takes_every_override_that_the_manual_shows(tmp_path):
    runs = [run.replace("=NAME", "=mae").split() for run in documented_overrides()]
    assert len(runs) > 30
    for run in runs:
        write_yaml(preset("cpu"), tmp_path / "params.yaml")
        context = ["method=hygdl", "mae.restyle=bss"]  # that of the tables of ablations
        apply_overrides(tmp_path / "params.yaml", [*context, *run])
        validate(read_yaml(tmp_path / "params.yaml"))


def test_dvc_can_fill_and_empty_every_list_and_add_a_rarer_setting(tmp_path):
    file = tmp_path / "params.yaml"
    write_yaml(override(preset("cpu"), {"data.labels": ["a.csv"]}), file)
    lists = ["data.tasks", *(key for key, value in flatten(read_yaml(file)).items() if isinstance(value, list))]
    for value in (["a", "b"], [], ["c"], []):
        apply_overrides(file, [f"{key}=[{','.join(value)}]" for key in lists])
        assert [flatten(load_yaml(file))[key] for key in lists] == [value] * len(lists)
    write_yaml(preset("cpu"), file)
    apply_overrides(file, ["+ststorm.optimizer.lr=0.5"])
    assert validate(read_yaml(file)).ststorm.optimizer.lr == 0.5


@pytest.mark.parametrize("date", [parse_overrides(["a=2025-06-01"])["a"], datetime.date(2025, 6, 1)])
def test_a_date_is_written_as_text_because_dvc_refuses_any_other(date, tmp_path):
    write_yaml(override(preset("cpu"), {"partition.test_from": date}), tmp_path / "params.yaml")
    assert load_yaml(tmp_path / "params.yaml")["partition"]["test_from"] == "2025-06-01"
    assert validate(read_yaml(tmp_path / "params.yaml")).partition.test_from == datetime.date(2025, 6, 1)


@pytest.mark.parametrize(
    "key", ["data.labels", "data.tasks", "partition.targets", "baselines.models", "report.columns"]
)
def test_dvc_can_fill_a_list_and_empty_it_again(key, tmp_path):
    """DVC corrupts the file if the key has a comment on its own line's end."""
    path = shutil.copy(ROOT / "params.yaml", tmp_path)
    for value in ("[a,b]", "[]"):
        apply_overrides(path, [f"{key}={value}"])
    assert load_yaml(path)["method"] == "ststorm"
