"""The developers' tools. CONTRIBUTING.md says what each is for."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
#: What a copy of the package and its tests needs, to be built and tested.
SETTINGS = (
    "setup.py",
    "setup.cfg",
    "pyproject.toml",
    "conftest.py",
    "README.md",
    "LICENSE",
)
