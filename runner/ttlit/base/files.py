"""Writing files so that a reader, or an interrupted run, never sees half of one."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from pathlib import Path

from ttlit.base.errors import BadTest, CannotJudge


def write_atomically(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
            path.write_bytes(data)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".ttlit-{secrets.token_hex(6)}")
        try:
            draft.write_bytes(data)
            if path.exists():
                shutil.copymode(path, draft)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        problem = CannotJudge if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO) else BadTest
        raise problem(f"cannot write {path}: {error.strerror}") from None


def as_argument(path: Path | str) -> str:
    """Never taken for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)
