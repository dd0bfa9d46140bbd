"""Compiled code on disk. The cache only saves time: whatever is wrong with it, the code is built again."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size


def load(key: str) -> bytes | None:
    try:
        stored = (_private_folder() / key).read_bytes()
    except OSError:
        return None
    content = stored[_DIGEST_BYTES:]
    return content if stored[:_DIGEST_BYTES] == _digest(key, content) else None


def save(key: str, content: bytes) -> None:
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=_private_folder()) as scratch:
        draft = Path(scratch, key)
        draft.write_bytes(_digest(key, content) + content)
        draft.replace(draft.parents[1] / key)


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _private_folder() -> Path:
    folder = Path(os.environ.get("KINFOLD_CACHE") or platformdirs.user_cache_dir("kinfold"), "kernels")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # What is found here gets run, so nobody else may be able to put it here.
    status = folder.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"others can write to {folder}")
    return folder
