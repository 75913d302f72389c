"""The archive of classes that speeds the JVM's start."""

import os
import sys
import time

import pytest
from support import run_python

from dflow._jvm import archive

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

START = """
print(d.predict(d.init(d.vector(1) * 2), [[3]]), ".jsa" in open("/proc/self/maps").read())
"""


def test_the_second_start_makes_an_archive_which_is_used_only_while_it_is_sound(tmp_path):
    def start():
        return run_python(START, env={**os.environ, "HOME": str(tmp_path)})

    assert [start(), start()] == ["[[6.]] False\n", "[[6.]] True\n"]
    folder = tmp_path / ".cache/dflow"
    assert sorted(file.suffix for file in folder.iterdir()) == [".classes", ".jsa"]
    folder.chmod(0o777)
    assert start() == "[[6.]] False\n"
    folder.chmod(0o700)
    (made,) = folder.glob("*.jsa")
    content = made.read_bytes()
    made.unlink()
    made.write_bytes(content[:1_000_000] + bytes(len(content) - 1_000_000))
    assert start() == "[[6.]] False\n"


def test_only_old_files_of_its_own_are_removed(tmp_path):
    stays = ["notes.txt", f"{0:016}.classes", *(f"{age:016}.jsa" for age in range(1, 5))]
    for days, name in enumerate([*stays[1:], f"{5:016}.jsa", "x", "y", f"{0:016}.draft", stays[0]]):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - days * 86_400,) * 2)
    archive._remove_stale(tmp_path)
    assert sorted(os.listdir(tmp_path)) == sorted([*stays, "x", "y"])
