"""Corrections in data/ against changes in the source."""

import json
import shutil

import pandas as pd
import pytest

from ststorm.data.hashes import md5
from ststorm.errors import InputError
from ststorm.project.checkout import Checkout
from ststorm.project.merge import find_changes
from ststorm.project.record import read_record, write_record
from ststorm.project.source import read_source
from ststorm.project.table_files import parse
from tests.helpers import picture, write_pictures

NAMES = ["cat/1.png", "cat/2.png", "cat/3.png", "cat/4.png", "dog/5.png", "dog/6.png"]
TABLE = "image,label\n1.png,cat\n2.png,cat\n3.png,cat\n"


class Project:
    """A source and the copy that was made of it."""

    def __init__(self, root, table="labels.csv", write=lambda path: path.write_text(TABLE)):
        self.root, self.source, self.data = root, write_pictures(root / "source", NAMES), root / "data"
        write(self.source / table)
        shutil.copytree(self.source, self.data)
        files = {name: md5(self.data / name) for name in [*NAMES, table]}
        write_record(self.data, files, {files[table]: (self.data / table).read_bytes()})
        (root / "data.dvc").write_text(json.dumps({"meta": {"source": str(self.source)}}))
        self.name_tables([table])

    def name_tables(self, labels):
        (self.root / "params.yaml").write_text(json.dumps({"data": {"labels": labels}}))

    def update(self, keep=None):
        changes = find_changes(self.data, read_source(Checkout(self.root, self.root)), read_record(self.data), keep)
        changes.apply(self.data)
        return changes

    def pictures(self):
        return sorted(path.relative_to(self.data).as_posix() for path in self.data.rglob("*.png"))

    def contents(self):
        return {path: path.read_bytes() for path in self.data.rglob("*") if path.is_file()}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def move(root, old, new):
    (root / new).parent.mkdir(exist_ok=True)
    (root / old).rename(root / new)


def test_every_kind_of_correction_survives_while_the_source_grows(project):
    move(project.data, "cat/1.png", "dog/1.png")
    (project.data / "cat/2.png").unlink()
    picture(50).save(project.data / "cat/3.png")
    (project.data / "labels.csv").write_text(TABLE.replace("3.png,cat", "3.png,dog"))
    corrected = project.contents()
    assert not project.update()
    assert project.contents() == corrected
    for number in (7, 8):
        picture(number + 10).save(project.source / f"cat/{number}.png")
        with (project.source / "labels.csv").open("a") as table:
            table.write(f"{number}.png,cat\n")
        assert str(project.update()) == "1 new, 1 changed and 0 moved files"
    assert project.pictures() == ["cat/3.png", "cat/4.png", "cat/7.png", "cat/8.png", "dog/1.png", *NAMES[4:]]
    assert (project.data / "cat/3.png").read_bytes() == corrected[project.data / "cat/3.png"]
    assert (project.data / "labels.csv").read_text().endswith("3.png,dog\n7.png,cat\n8.png,cat\n")


def nested(table):
    return [{"id": 1, "data": {"image": row.image}, "choice": [row.label]} for row in table.itertuples()]


def xml(table):
    images = "".join(f'<image name="{row.image}"><tag label="{row.label}"/></image>' for row in table.itertuples())
    return f"<annotations><version>1.1</version>{images}</annotations>"


WRITERS = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "counted.csv": lambda table, path: table.to_csv(path),
    "excel.csv": lambda table, path: table.to_csv(path, sep=";", encoding="cp1252", lineterminator="\r\n", index=False),
    "wide.txt": lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16", index=False),
    "list.txt": lambda table, path: table.to_csv(path, sep=" ", header=False, index=False),
    "book.xlsx": lambda table, path: table.to_excel(path, index=False),
    "table.parquet": lambda table, path: table.to_parquet(path, index=False),
    "lines.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "mapping.json": lambda table, path: table.set_index("image").label.to_json(path),
    "nested.json": lambda table, path: path.write_text(json.dumps(nested(table))),
    "tags.xml": lambda table, path: path.write_text(xml(table)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_changes_to_different_rows_are_merged_in_every_format(tmp_path, name):
    def write(path, labels):
        WRITERS[name](pd.DataFrame({"image": [f"{n}.png" for n in labels], "label": list(labels.values())}), path)
        return parse(name, path.read_bytes())

    project = Project(tmp_path, name, lambda path: write(path, {1: "cat", 2: "cat", 3: "cat"}))
    write(project.data / name, {1: "café", 2: "cat", 3: "cat"})
    write(project.source / name, {1: "cat", 2: "dog", 3: "cat", 4: "owl"})
    project.update()
    expected = write(tmp_path / name, {1: "café", 2: "dog", 3: "cat", 4: "owl"})
    assert parse(name, (project.data / name).read_bytes()) == expected


def test_rows_are_matched_by_image_however_either_side_sorts_numbers_or_widens_them(tmp_path):
    table = ",image,label\n1,1.png,cat\n2,2.png,cat\n3,3.png,cat\n"
    project = Project(tmp_path, write=lambda path: path.write_text(table))
    (project.data / "labels.csv").write_text(",image,label\n2,2.png,owl\n1,1.png,cat\n")
    (project.source / "labels.csv").write_text(",image,label,site\n1,2.png,cat,x\n2,1.png,dog,y\n3,3.png,cat,z\n")
    project.update()
    assert (project.data / "labels.csv").read_text() == ",image,label,site\n1,2.png,owl,x\n2,1.png,dog,y\n"


def test_a_renamed_heading_keeps_the_corrections_under_it(project):
    (project.data / "labels.csv").write_text(TABLE.replace("1.png,cat", "1.png,owl") + "5.png,dog\n")
    (project.source / "labels.csv").write_text(TABLE.replace("label", "kind"))
    project.update()
    assert (project.data / "labels.csv").read_text() == "image,kind\n1.png,owl\n2.png,cat\n3.png,cat\n5.png,dog\n"


CONFLICTS = {
    "1.png, label is 'dog' here and 'owl' in the source": (
        lambda data: (data / "labels.csv").write_text(TABLE.replace("1.png,cat", "1.png,dog")),
        lambda source: (source / "labels.csv").write_text(TABLE.replace("1.png,cat", "1.png,owl")),
    ),
    "moved to dog/1.png here and to owl/1.png": (
        lambda data: move(data, "cat/1.png", "dog/1.png"),
        lambda source: move(source, "cat/1.png", "owl/1.png"),
    ),
    "moved to kitten/1.png here and to feline/1.png": (
        lambda data: move(data, "cat", "kitten"),
        lambda source: move(source, "cat", "feline"),
    ),
    "moved to dog/1.png here and changed": (
        lambda data: move(data, "cat/1.png", "dog/1.png"),
        lambda source: picture(60).save(source / "cat/1.png"),
    ),
    "deleted here and changed": (
        lambda data: (data / "cat/1.png").unlink(),
        lambda source: picture(60).save(source / "cat/1.png"),
    ),
    "cat/9.png has changed both": (
        lambda data: picture(50).save(data / "cat/9.png"),
        lambda source: picture(60).save(source / "cat/9.png"),
    ),
}


@pytest.mark.parametrize("keep", ["data", "source"])
@pytest.mark.parametrize("message", CONFLICTS)
def test_a_true_conflict_changes_nothing_until_a_side_is_chosen(project, message, keep):
    def visible(root):
        return {path.relative_to(root): path.read_bytes() for path in root.rglob("[!.]*.*")}

    correct, change = CONFLICTS[message]
    correct(project.data)
    change(project.source)
    before, chosen = project.contents(), visible(getattr(project, keep))
    with pytest.raises(InputError, match=f"{message}.*--keep data"):
        project.update()
    assert project.contents() == before
    project.update(keep)
    picture(70).save(project.source / "dog/70.png")
    assert str(project.update()) == "1 new, 0 changed and 0 moved files"
    (project.data / "dog/70.png").unlink()
    assert visible(project.data) == chosen


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("cat/1.png", lambda good: b""),
        ("cat/1.png", lambda good: good[: len(good) // 2]),
        ("labels.csv", lambda good: b""),
        ("labels.csv", lambda good: good[:-2]),
        ("labels.csv", lambda good: b"image,label\n"),
        ("labels.csv", lambda good: b"<html>\nBad gateway\n</html>\n"),
        ("labels.csv", lambda good: bytes(range(256))),
        ("labels.csv", lambda good: good.replace(b"2.png,", b'2.png,"')),
    ],
)
def test_a_damaged_source_file_never_replaces_a_good_copy(project, name, spoil, capsys):
    good = (project.source / name).read_bytes()
    (project.source / name).write_bytes(spoil(good))
    assert not project.update()
    assert (project.data / name).read_bytes() == good
    assert f"Kept data/{name}" in capsys.readouterr().err
    (project.source / name).write_bytes(good + b"\n")
    assert list(project.update().changed) == [name]


def test_a_class_renamed_in_the_source_takes_everything_with_it_but_the_corrections(project):
    picture(20).save(project.source / "cat/old.png")
    project.update()
    (project.source / "cat/old.png").unlink()
    move(project.data, "cat/1.png", "dog/1.png")
    move(project.data, "dog/5.png", "cat/5.png")
    (project.data / "cat/2.png").unlink()
    picture(21).save(project.data / "cat/mine.png")
    move(project.source, "cat", "kitten")
    picture(22).save(project.source / "kitten/3.png")
    project.update()
    assert project.pictures() == ["dog/1.png", "dog/6.png", *(f"kitten/{n}.png" for n in (3, 4, 5, "mine", "old"))]
    assert md5(project.data / "kitten/3.png") == md5(project.source / "kitten/3.png")
    assert not (project.data / "cat").exists()
    assert not project.update()


def test_a_class_renamed_in_data_takes_the_sources_new_images(project):
    move(project.data, "cat", "kitten")
    picture(20).save(project.source / "cat/7.png")
    move(project.source, "dog/5.png", "cat/5.png")
    project.update()
    assert project.pictures() == ["dog/6.png", *(f"kitten/{n}.png" for n in (1, 2, 3, 4, 5, 7))]


def test_a_moved_file_never_lands_on_another(project):
    picture(20).save(project.data / "dog/1.png")
    move(project.source, "cat/1.png", "dog/1.png")
    with pytest.raises(InputError, match=r"dog/1\.png"):
        project.update()


@pytest.mark.parametrize(
    ("labels", "brought"), [("auto", ["a.csv", "b.csv"]), (["b.csv", "mine.csv"], ["b.csv"]), (None, [])]
)
def test_the_tables_that_the_params_name_are_brought(project, labels, brought):
    for name in ("a.csv", "b.csv"):
        (project.source / name).write_text(TABLE + name)
    project.name_tables(labels)
    assert list(project.update().added) == brought
