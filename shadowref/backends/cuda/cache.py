"""Compiled kernels on disk, shared by every process of one user."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from shadowref.core import BackendError


def cache_folder(name: str) -> Path:
    """Return a folder for compiled kernels, under ``SHADOWREF_CACHE_DIR`` if set."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    root = os.environ.get("SHADOWREF_CACHE_DIR") or Path(home, "shadowref")
    return Path(root, name).absolute()


def cached_file(
    folder: Path, key: bytes, suffix: str, write: Callable[[Path], object]
) -> Path:
    """Return the file that is kept for ``key``, calling ``write`` if there is none.

    It is written elsewhere and renamed into place, so that no other process sees half
    a file. Users may delete the folder at any time.
    """
    path = folder / f"{hashlib.sha256(key).hexdigest()[:32]}{suffix}"
    try:
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as work:
                draft = Path(work, f"kernel{suffix}")
                write(draft)
                with draft.open("rb+") as file:  # or a power cut could leave it empty
                    os.fsync(file.fileno())
                draft.replace(path)
    except OSError as error:
        raise BackendError(
            f"cannot write the kernel cache ({error}). Set SHADOWREF_CACHE_DIR."
        ) from None
    return path
