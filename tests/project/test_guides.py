"""The examples in the guides run, and their own assertions hold."""

import re
from pathlib import Path

import numpy as np
import pytest

import shadowref as sr

ROOT = Path(__file__).parents[2]
#: Its examples need a GPU.
NOT_RUN = {"gpu.md"}
PAGES = {
    page.name: blocks
    for page in sorted(ROOT.glob("docs/*.md"))
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
    and page.name not in NOT_RUN
}


@pytest.mark.parametrize("name", PAGES)
def test_a_guides_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "sr": sr}
    for block in PAGES[name]:
        if "import torch" in block:  # which CI installs
            pytest.importorskip("torch")
        exec(block, names)


def test_the_readmes_first_example(capsys):
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], {}
    )
    assert "pool" in capsys.readouterr().out
