"""The archive of classes that speeds the JVM's start."""

import os
import sys

import pytest
from support import run_python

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
    (archive,) = folder.glob("*.jsa")
    content = archive.read_bytes()
    archive.unlink()
    archive.write_bytes(content[:1_000_000] + bytes(len(content) - 1_000_000))
    assert start() == "[[6.]] False\n"
