"""Run the manual's examples. A block in another language than `sh` or `python` is not run."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import streamclust
from streamclust.cli import main
from tests.support import blobs, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

pytestmark = pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """A folder with the files that the examples name."""
    folder = tmp_path_factory.mktemp("examples")
    for name in ("events", "events/1", "events/2", "landing/day1", "landing/day2", "big"):
        (folder / name).parent.mkdir(exist_ok=True)
        rows = blobs(600, seed=sum(name.encode()))[0]
        write(folder / f"{name}.parquet", rows, id=np.arange(600))
    rng = np.random.default_rng(0)
    cities = {"latitude": rng.uniform(-60, 60, 300), "longitude": rng.uniform(-180, 180, 300)}
    cities |= {"population": rng.integers(1, 10**6, 300), "name": np.arange(300).astype(str)}
    write(folder / "cities.parquet", np.empty((300, 0)), **cities)
    (folder / "datasets").mkdir()
    for place in (folder, folder / "datasets"):
        shutil.copy(ROOT / "datasets" / "flights.parquet", place)
    streamclust.fit(folder / "events.parquet", 4, model=folder / "events.model")
    columns = "dep_delay,arr_delay,air_time,distance"
    streamclust.fit(folder / "flights.parquet", 5, columns=columns, model=folder / "flights.model")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_the_links_lead_somewhere(page, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "work"))
    text, names = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        assert language not in ("python", "sh") or "://" not in block, "it would reach the network"
        if language == "python":
            exec(block, names)
        elif language == "sh":
            for line in block.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True) or [""]
                if program == "streamclust":
                    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                    assert result.exit_code == 0, f"{line}\n{result.output}"
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
