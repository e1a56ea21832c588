"""dvc.yaml and the stages' hashes, against what the stages really read and import."""

import contextlib
import importlib
import json
import shutil
import sys
from collections import defaultdict

import grimp
import pytest

from ststorm.config.fields import Section
from ststorm.methods import METHODS
from ststorm.params import PACKAGE, flatten, lookup, preset_values, read_presets, read_yaml
from ststorm.project.tools import git, run
from ststorm.sample import write_sample
from ststorm.stages.fingerprints import param_keys, stage_definitions
from ststorm.stages.imports import imported_by
from ststorm.stages.pins import LOCK, package_hash, stage_hashes
from tests.helpers import ROOT, commit, make_params, run_stages, tiny_weights

STAGES = stage_definitions(ROOT)
SETTINGS = flatten(preset_values(None)).keys()


def declared(stage, method="ststorm"):
    """The settings that a stage depends on."""
    keys = [key.replace("${method}", method) for key in param_keys(STAGES[stage])["params.yaml"]]
    return {each for each in SETTINGS if not keys or any(f"{each}.".startswith(f"{key}.") for key in keys)}


@contextlib.contextmanager
def watching(params):
    """Yields the set of settings that are read meanwhile. Logging the whole file is not reading."""
    prefixes, read = {}, set()

    def note(section, prefix):
        prefixes[id(section)] = prefix
        for name, value in section:
            if isinstance(value, Section):
                note(value, f"{prefix}{name}.")

    def get(section, name):
        if id(section) in prefixes:
            read.add(prefixes[id(section)] + name)
        return object.__getattribute__(section, name)

    def dump(section, **options):
        values = super(Section, section).model_dump(**options)
        read.update(prefixes[id(section)] + name for name in values if prefixes.get(id(section)))
        return values

    note(params, "")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Section, "__getattribute__", get)
        patch.setattr(Section, "model_dump", dump)
        yield read
    read.intersection_update(SETTINGS)


@pytest.fixture(scope="module")
def reads(tmp_path_factory):
    """By stage and method: a whole pretrained pipeline on tiny local weights, then each method from scratch."""
    project, found = tmp_path_factory.mktemp("watched"), defaultdict(set)
    write_sample(project / "data", 80)
    tiny_weights(project / "weights")
    whole = {
        "preset": "cpu-pretrained",
        "ststorm.pyramid": True,
        "baselines.models": ["test_resnet@64"],
        "train.epochs": 2,
        "finetune.epochs": 1,
        "spots.size": 64,
        "probe.screen": "fog",
        "compact.backbone": "test_resnet",
        "compact.epochs": 1,
        "partition.label_draws": 1,
    }
    runs = [(whole, [stage for stage in STAGES if stage != "target"])]
    runs += [({"method": name, "mae.restyle": "stylizer"}, ["pretrain"]) for name in METHODS]
    runs += [({"stylize.stylizer": "adain", "stylize.adain_steps": 1}, ["stylize"])]
    with contextlib.chdir(project), pytest.MonkeyPatch.context() as patch:
        patch.setattr("ststorm.training.adain_decoder.create_timm", lambda *_, **__: None)  # VGG is 500 MB
        patch.setattr("ststorm.stylizers.adain.AdainStylizer.load_vgg", lambda *_: None)
        for settings, stages in runs:
            run_stages(project, settings, stages="")
            for stage in stages:
                params = make_params(settings)
                with watching(params) as read:
                    importlib.import_module(f"ststorm.stages.{stage}").run(params)
                found[stage, params.method] |= read
    return found


@pytest.mark.slow
@pytest.mark.xdist_group("reads")
def test_a_stage_depends_on_every_setting_that_it_reads(reads):
    changes_no_result = {"train.cuda_graphs"}
    undeclared = {place: read - declared(*place) - changes_no_result for place, read in reads.items()}
    assert {place: keys for place, keys in undeclared.items() if keys} == {}


@pytest.mark.slow
@pytest.mark.xdist_group("reads")
def test_every_setting_is_read(reads):
    assert SETTINGS - set().union(*reads.values()) == {"preset", "probe.false_alarms"}  # test_spots.py has one class


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_depends_on_the_preset_if_that_can_change_its_settings(stage):
    keys = param_keys(STAGES[stage])["params.yaml"]
    required = {key for each in STAGES.values() for key in param_keys(each)["params.yaml"]}  # DVC insists on these
    presets = [preset_values(name) for name in read_presets()]
    varying = {key for key in declared(stage) - required if len({str(lookup(each, key)) for each in presets}) > 1}
    assert not keys or ("preset" in keys) == bool(varying)
    template = read_yaml(ROOT / "params.yaml")
    assert [key for key in keys if key != "${method}" and lookup(template, key) is None] == []
    assert param_keys(STAGES[stage])[LOCK] == [f"stages.{stage}"]


@pytest.mark.parametrize("stage", STAGES)
def test_a_stages_code_is_all_that_another_reader_of_imports_finds(stage, graph):
    module = f"ststorm.stages.{stage}"
    expected = {name for name in graph.find_upstream_modules(module) if not name.startswith("ststorm.config")}
    assert {name for name in imported_by(module) if name.startswith("ststorm")} == expected | {module}


@pytest.fixture(scope="module")
def graph():
    """Without the only three imports that may be passed over."""
    built = grimp.build_graph("ststorm", cache_dir=None)
    for importer, imported in [
        ("stages.pretrain", "evaluation.monitor"),
        ("stages.pretrain", "tracking.runs"),
        ("stages.resuming", "stages.fingerprints"),
    ]:
        built.remove_import(importer=f"ststorm.{importer}", imported=f"ststorm.{imported}")
    return built


@pytest.fixture
def checkout(tmp_path):
    for name in ("src", "flows"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("dvc.yaml", "params.yaml", "uv.lock", ".dvcignore"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("file", "old", "new", "affected"),
    [
        ("losses/jepa.py", "1e-4", "1e-3", {"pretrain"}),
        ("report/templates/page.css", "{", "{ ", {"report"}),
        ("config/hygdl.py", "0.75", "0.5", {"pretrain", "report"}),
        ("config/hygdl.py", "The share", "A share", set()),
        ("presets.yaml", "adain_steps: 800", "adain_steps: 900", {"stylize", "report"}),
        ("cli/models.py", "Write", "Save", set()),
    ],
)
@pytest.mark.slow
def test_an_edit_changes_the_hashes_of_the_stages_that_it_affects(checkout, file, old, new, affected):
    edit(checkout / PACKAGE.relative_to(ROOT) / file, old, new)
    code = "import json; from ststorm.stages.pins import *; print(json.dumps([package_hash(), stage_hashes()]))"
    package, stages = json.loads(run(checkout, sys.executable, "-c", code, env={"PYTHONPATH": "src"}))
    assert package != package_hash()
    assert {stage for stage, code in stage_hashes().items() if stages[stage] != code} == affected


@pytest.mark.slow
def test_this_repositorys_pipeline_follows_its_source_and_an_experiment_runs_its_own(checkout):
    write_sample(checkout / "data", 10)
    shutil.copy(ROOT / ".gitignore", checkout)
    git(checkout, "init", "-q")
    run(checkout, "dvc", "init", "-q")
    run(checkout, "dvc", "add", "data")
    assert "Running stage 'ingest'" in run(checkout, "dvc", "repro", "ingest")
    commit(checkout)
    edit(checkout / "src/ststorm/losses/jepa.py", "1e-4", "1e-3")
    assert "Running stage 'ingest'" not in run(checkout, "dvc", "repro", "ingest")
    with (checkout / "src/ststorm/stages/ingest.py").open("a") as stage:
        stage.write('\nprint("running from", __file__)\n')
    assert f"running from {checkout}/.dvc/tmp/exps/" in run(checkout, "dvc", "exp", "run", "--temp", "ingest")


@pytest.mark.parametrize("name", ["pretrain", "finetune", "compact", "embed", "spots", "baselines", "transfer"])
def test_stages_for_the_gpu_pool_have_cached_outputs_only(name):
    """Else DVC cannot pull them from a worker, and retrains."""
    assert "metrics" not in STAGES[name]
    assert all(isinstance(output, str) for output in STAGES[name]["outs"])
