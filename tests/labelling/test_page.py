"""The labelling page, driven by its keys in a real browser."""

import html
import json
import re
import shutil
import subprocess

import pandas as pd
import pytest

from ststorm.data.labels.matching import ImageIndex
from ststorm.data.labels.tables import read_table
from ststorm.labelling.page import render_page
from tests.helpers import write_pictures

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
ODD = '=1+"</script><b>x'
PATHS = ["a #1.png", "<img src=x onerror=document.body.remove()>.png", "c.png", "d.png"]
DRIVER = """<script>
const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const type = (text) => { $("name").value = text; $("other").requestSubmit(); };
URL.createObjectURL = (blob) => { window.saved = blob; return "#"; };
HTMLAnchorElement.prototype.click = () => {};
press("Enter"); type(%s); press("1"); press("z"); press("ArrowRight"); type("wrong"); press("z"); type(" RAIN");
press("s");
saved.text().then((table) => {
  const buttons = [...$("classes").querySelectorAll("span")].map((name) => name.textContent);
  const stored = JSON.parse(localStorage.getItem(storageKey)).answers;
  document.title = JSON.stringify({ table, buttons, stored });
});
</script>"""


@pytest.fixture
def page(tmp_path):
    table = pd.DataFrame({"path": PATHS, "label": "", "guess": "rain", "why": "doubt"})
    return render_page(table, {"label": ["fog", "rain"]}, write_pictures(tmp_path / "data", PATHS), tmp_path / "a.csv")


def test_it_needs_no_network_and_holds_no_name_as_markup(page):
    assert not re.search(r"https?:|<img src=x", page)
    assert page.count("data:image/jpeg") == len(PATHS)


@pytest.mark.slow
@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_keys_new_classes_skip_and_undo_give_a_table_that_reads_back(page, tmp_path):
    (tmp_path / "a.html").write_text(page + DRIVER % json.dumps(ODD).replace("<", "\\u003c"), encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}/profile"]
    command = [BROWSER, *flags, "--virtual-time-budget=5000", "--dump-dom", (tmp_path / "a.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    found = json.loads(html.unescape(re.search("<title>(.*?)</title>", shown)[1]))
    assert found["buttons"] == ["fog", "rain", ODD]
    assert found["stored"] == ["rain", ODD, "", "rain"]
    assert "\"'=1+" in found["table"]
    (tmp_path / "saved.csv").write_text(found["table"], encoding="utf-8")
    cells = read_table(tmp_path / "saved.csv", ImageIndex(PATHS)).cells
    assert (cells.path.tolist(), cells.label.tolist()) == (PATHS, found["stored"])
    assert cells.skipped.tolist() == ["", "", "yes", ""]
