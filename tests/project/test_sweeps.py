import pytest

from ststorm.errors import InputError
from ststorm.project.sweeps import Sweep
from tests.helpers import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "sweeps").iterdir()), ids=lambda path: path.stem)
def test_a_shipped_sweep_has_valid_and_distinct_trials(path):
    sweep = Sweep.read(str(path)).model_copy(update={"seeds": [0]})
    assert len({frozenset(trial.overrides) for trial in sweep.trials(ROOT, [])}) == len(sweep.variants) > 2


def test_a_variant_overrides_what_is_common_and_a_typo_is_refused_at_once():
    sweep = Sweep(variants={"a": "loss.jepa=2"}, common="loss.jepa=0 train.epochs=1", seeds=[4])
    assert sweep.trials(ROOT, ["train.epochs=3"])[0].overrides == ["loss.jepa=2", "train.epochs=3", "seed=4"]
    with pytest.raises(InputError, match=r"loss\.jeap is not a param"):
        sweep.trials(ROOT, ["loss.jeap=0"])
