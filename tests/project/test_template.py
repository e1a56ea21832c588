import json

from ststorm.project import template
from ststorm.project.tools import git


def test_git_tracks_a_file_that_an_upgrade_adds(tmp_path):
    name = "src/ststorm/training/compilation.py"
    git(tmp_path, "init")
    template.install(tmp_path)
    record = json.loads((tmp_path / template.RECORD).read_text())
    del record["files"][name]
    (tmp_path / template.RECORD).write_text(json.dumps(record))
    (tmp_path / name).unlink()
    assert template.upgrade(tmp_path) == [name]
    assert git(tmp_path, "ls-files") == name
