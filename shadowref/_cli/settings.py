"""Turning the words of a command line into functions, pins and options."""

import ast
import re
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module, util
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

#: Values that people type, and that Python would spell otherwise.
_WORDS = {"true": True, "false": False, "none": None}
_WORDS_FOR_FLOATS = ("nan", "inf", "-inf")
#: It has a colon, and yet names no function.
_TORCH_ON_GPU = "torch:cuda"


def load(target: str) -> Any:
    """Return what ``module:name`` or ``file.py:name`` names."""
    home, _, name = target.rpartition(":")
    if not home or not name:
        raise ValueError(f"{target!r} is not of the form module:function")
    sys.path.insert(0, ".")
    try:
        module = _from_file(Path(home)) if home.endswith(".py") else import_module(home)
        return attrgetter(name)(module)
    except SystemExit:
        raise ValueError(
            f"cannot load {target}: it calls sys.exit() as it is imported. Put that "
            'under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:  # whatever the user's module raises as it loads
        raise ValueError(
            f"cannot load {target}: {type(error).__name__}: {error}"
        ) from None


def _from_file(path: Path) -> ModuleType:
    """Import a file as if it were run, so that the modules beside it can be found."""
    path = path.resolve()
    sys.path.insert(0, str(path.parent))
    known = sys.modules.get(path.stem)
    if known and Path(getattr(known, "__file__", None) or "").resolve() == path:
        return known
    # Its own name lets a failure's script import it, but may be another module's.
    name = f"<{path}>" if known else path.stem
    spec = util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def spec_named(text: str) -> Any:
    """Return a spec's name, or the user's own function."""
    return load(text) if ":" in text else text


def command_named(text: str) -> list[str]:
    """Return a program with its arguments."""
    return [text] if Path(text).exists() else shlex.split(text)


def split(word: str) -> tuple[str, str]:
    """Read ``name=value``."""
    name, equals, text = word.partition("=")
    if not equals or not name.isidentifier():
        raise ValueError(f"{word!r} is not of the form name=value")
    return name, text


def settings_in(words: Sequence[str]) -> dict[str, Any]:
    """Read pins and options."""
    return {name: _value(name, text) for name, text in map(split, words)}


def _value(name: str, text: str) -> Any:
    """Read a Python literal, a ``module:name``, or else a string."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text.lower() in _WORDS_FOR_FLOATS:
        return float(text)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        if re.match(r"[\[({]", text):
            raise ValueError(
                f"{name}={text} is no Python literal. Write a range as a list, and "
                "quote it for the shell, as in \"dims={'K': [64, 4096]}\"."
            ) from None
        return load(text) if ":" in text and text != _TORCH_ON_GPU else text
