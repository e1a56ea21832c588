"""Sweep files: variants of the params, each run with several seeds, and the table of their scores."""

import json
import shlex
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ststorm.errors import InputError
from ststorm.params import override, parse_overrides, read_yaml, validate
from ststorm.project.tools import git


class Trial(NamedTuple):
    variant: str
    seed: int
    overrides: list[str]


class Sweep(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    variants: Annotated[dict[Annotated[str, Field(pattern=r"^\w[\w-]*$")], str | None], Field(min_length=1)]
    common: str = ""  # like each variant, `KEY=VALUE`s as -S takes them
    seeds: Annotated[list[int], Field(min_length=1)] = [0, 1, 2]
    split: Literal["validation", "test"] = "validation"
    metric: Literal["macro_f1", "weighted_f1", "accuracy"] = "macro_f1"

    @classmethod
    def read(cls, name: str) -> Self:
        """A path, or the name of a file in sweeps/."""
        found = next((path for path in (Path(name), Path(f"sweeps/{name}.yaml")) if path.is_file()), None)
        if not found:
            known = ", ".join(sorted(path.stem for path in Path("sweeps").glob("*.yaml")))
            raise InputError(f"there is no sweep {name!r}; in sweeps/: {known}")
        try:
            return cls.model_validate(read_yaml(found))
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{found}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    def trials(self, project: Path, extra: list[str]) -> list[Trial]:
        """Each is checked now: a typo in the last should not wait for the others to train."""
        trials = []
        for seed, (variant, own) in product(dict.fromkeys(self.seeds), self.variants.items()):
            given = [*shlex.split(self.common), *extra, *shlex.split(own or ""), f"seed={seed}"]
            overrides = list({each.partition("=")[0]: each for each in given}.values())  # the later one wins
            validate(override(read_yaml(project / "params.yaml"), parse_overrides(overrides)))
            trials.append(Trial(variant, seed, overrides))
        return trials

    def table(self, project: Path, commits: list[tuple[Trial, str]]) -> pd.DataFrame:
        """Per cent, as the mean ± the standard deviation over seeds."""
        file = "metrics/probe.json" if self.split == "test" else "metrics/validation.json"
        keys = ["variant", "task", "features"]
        rows = [
            (trial.variant, task, features, fraction, 100 * cell[self.metric])
            for trial, commit in commits
            for task, sets in json.loads(git(project, "show", f"{commit}:{file}")).items()
            for features, cells in sets.items()
            for fraction, cell in cells.items()
        ]
        scores = pd.DataFrame(rows, columns=[*keys, "fraction", "score"])
        if scores.empty:
            return pd.DataFrame(columns=keys)
        table = scores.pivot_table("score", keys, "fraction", aggfunc=_spread, sort=False)
        table["seeds"] = scores.groupby([*keys, "fraction"]).size().groupby(keys).min()
        return table.rename_axis(columns=None).reset_index()


def _spread(scores: pd.Series) -> str:
    return f"{scores.mean():.1f} ± {scores.std():.1f}" if len(scores) > 1 else f"{scores.mean():.1f}"
