"""Writing a file so that it is never left half written."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path


def _is_stream(path: Path) -> bool:
    """Tell a pipe or a device, which must be written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def check_writable(path: Path) -> None:
    """Raise now what writing to ``path`` would raise after all the work."""
    if _is_stream(path):
        return
    target = Path(os.path.realpath(path))
    problems = {
        errno.ELOOP: target.is_symlink(),
        errno.EISDIR: target.is_dir(),
        errno.ENOENT: not target.parent.exists(),
        errno.ENOTDIR: not target.parent.is_dir(),
        errno.EACCES: not os.access(target.parent, os.W_OK),
    }
    if code := next((code for code, found in problems.items() if found), None):
        raise OSError(code, os.strerror(code), str(path))


def write_whole(path: Path, lines: Iterable[str]) -> None:
    """Replace a file, or what it links to, once the new one is complete."""
    text = "".join(f"{line}\n" for line in lines)
    if _is_stream(path):
        path.write_text(text, encoding="utf-8")
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".shadowref-{secrets.token_hex(4)}")
    try:
        draft.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
