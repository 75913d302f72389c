"""Keeps an archive of parsed classes, from which the JVM starts in about half the time.

An archive fits only the JVM and the jars that made it, so it cannot be shipped. The first start
lists the classes that it loads, and the second makes the archive. So a container that starts once
never pays for one.
"""

import atexit
import hashlib
import os
import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_KEPT_ARCHIVES = 4
_OWN_FILE = re.compile(r"[0-9a-f]{16}\.[\w-]+")


def flags(java: Path, classpath: str, settings: Sequence[str]) -> list[str]:
    """The JVM's further flags, or none if there is no safe place for an archive."""
    if os.name != "posix" or not classpath.isascii():  # JPype would not use one.
        return []
    try:
        folder = Path.home() / ".cache" / "dflow"
        folder.parent.mkdir(exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        # An archive holds code, so nobody else may have written it.
        if folder.stat().st_uid != os.getuid() or folder.stat().st_mode & 0o022:
            return []
        return _flags(folder / _name(java, classpath, settings), java, classpath, settings)
    except (OSError, RuntimeError):
        return []


def _name(java: Path, classpath: str, settings: Sequence[str]) -> str:
    files = [java, *map(Path, classpath.split(os.pathsep))]
    stamps = [(str(file), file.stat().st_mtime_ns) for file in files if file.exists()]
    return hashlib.sha256(repr((stamps, settings)).encode()).hexdigest()[:16]


def _flags(stem: Path, java: Path, classpath: str, settings: Sequence[str]) -> list[str]:
    classes, archive = stem.with_suffix(".classes"), stem.with_suffix(".jsa")
    draft = stem.with_suffix(f".{os.urandom(6).hex()}")
    if not str(draft).isascii():
        return []
    if not archive.exists():
        draft.touch()
        _remove_stale(stem.parent)
        if not classes.exists():
            atexit.register(_keep, draft, classes)
            return [f"-XX:DumpLoadedClassList={draft}"]
        options = [f"-XX:SharedClassListFile={classes}", f"-XX:SharedArchiveFile={draft}"]
        command = [str(java), "-Xshare:dump", *settings, *options, "-cp", classpath]
        status = subprocess.run(command, capture_output=True, cwd=stem.parent).returncode
        if status == 0:
            draft.replace(archive)
        else:
            draft.unlink(missing_ok=True)
            if status > 0:  # It was not killed, so it would fail again. An empty file says so.
                archive.touch()
    # The JVM ignores an archive that is damaged or does not fit, and need not say so.
    return [f"-XX:SharedArchiveFile={archive}", "-XX:+VerifySharedSpaces", "-Xlog:disable"]


def _keep(draft: Path, classes: Path) -> None:
    """The JVM may be in the middle of a line."""
    with suppress(OSError):
        whole = draft.with_suffix(draft.suffix + "-whole")
        whole.write_bytes(draft.read_bytes().rpartition(b"\n")[0] + b"\n")
        whole.replace(classes)
        draft.unlink()


def _remove_stale(folder: Path) -> None:
    """Each upgrade leaves an archive of 20 MB, and each first start that is killed a draft."""
    with suppress(FileNotFoundError):  # Another process is doing the same.
        own = [file for file in folder.iterdir() if _OWN_FILE.fullmatch(file.name)]
        ages = {file: time.time() - file.stat().st_mtime for file in own}
        archives = sorted((file for file in own if file.suffix == ".jsa"), key=ages.__getitem__)
        others = [file for file in own if file.suffix != ".jsa" and ages[file] > 7 * 24 * 3600]
        for file in archives[_KEPT_ARCHIVES:] + others:
            file.unlink()
