"""The examples in the guides run, and their own assertions hold."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
#: Its examples need a GPU.
NOT_RUN = {"gpu.md"}
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
    and page.name not in NOT_RUN
}


CHECKS = {
    f"{name}-{number}": block
    for name, blocks in PAGES.items()
    for number, block in enumerate(blocks)
    if re.search(r"testing\.(check|assert_matches)", block)
}


def run(blocks):
    """Run them as a reader's script, which starts with no names."""
    names = {"__name__": "__main__"}
    for block in blocks:
        if "import torch" in block:  # which CI installs
            pytest.importorskip("torch")
        exec(block, names)


@pytest.mark.parametrize("name", PAGES)
def test_a_guide_runs_from_its_top(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(block for block in PAGES[name] if block not in CHECKS.values())


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_runs_alone(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run([CHECKS[name]])


def test_the_readmes_first_example(capsys):
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], {}
    )
    assert "pool" in capsys.readouterr().out
