import contextlib
import errno
import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from umap_ext.runtime.replacing import replacing

WRITER = """
import pathlib, sys
from umap_ext.runtime.replacing import replacing

folder = pathlib.Path(sys.argv[1])
with replacing(folder / "theirs.csv") as file:
    file.write_text("theirs")
    print(flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def writer(folder):
    command = [sys.executable, "-c", WRITER, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process


def save(path):
    with replacing(path) as partial:
        partial.write_text(path.name)


def test_the_next_save_removes_what_a_killed_one_left_and_nothing_else(tmp_path):
    own = {"notes.partial", ".umap_ext-notes.lock", ".partial.csv"}
    for name in own:
        (tmp_path / name).touch()
    with writer(tmp_path) as process:
        process.kill()
    assert set(os.listdir(tmp_path)) > own
    save(tmp_path / "ours")
    assert set(os.listdir(tmp_path)) == own | {"ours"}


def test_a_running_save_is_left_alone_however_old(tmp_path):
    with writer(tmp_path) as process:
        before = set(os.listdir(tmp_path))
        for name in before:
            os.utime(tmp_path / name, (0, 0))
        save(tmp_path / "theirs.csv")
        assert set(os.listdir(tmp_path)) == before | {"theirs.csv"}
    assert process.returncode == 0
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_the_files_of_another_machine_stay_for_a_day(tmp_path, monkeypatch):
    with writer(tmp_path) as process:
        process.kill()
    left = set(os.listdir(tmp_path))
    monkeypatch.setattr(platform, "node", lambda: "another machine")
    for hours, expected in (23, left), (25, set()):
        for name in left:
            os.utime(tmp_path / name, (time.time() - 3600 * hours,) * 2)
        save(tmp_path / "ours")
        assert set(os.listdir(tmp_path)) == expected | {"ours"}


def test_many_saves_share_a_folder(tmp_path):
    paths = [tmp_path / str(number % 20) for number in range(300)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, paths))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {p.name: p.name for p in paths}


def test_saves_work_and_spare_each_other_where_there_are_no_locks(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with replacing(tmp_path / "slow") as partial:
        save(tmp_path / "quick")
        assert partial.exists()
    assert sorted(os.listdir(tmp_path)) == ["quick", "slow"]
