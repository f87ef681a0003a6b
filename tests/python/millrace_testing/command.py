"""For tests of the millrace command. Importing working_folder runs each test of a module in an empty folder."""

import subprocess

import pytest

from .library import BUILD

MILLRACE = BUILD / "bin/millrace"


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def millrace(*arguments, status=0):
    """What it printed: its output on success, and otherwise its complaint."""
    done = subprocess.run([MILLRACE, *arguments], capture_output=True, text=True, errors="replace")
    assert done.returncode == status, done.stderr
    assert status != 0 or done.stderr == ""
    return done.stderr if status else done.stdout


def freeze(graph):
    with open("graph.pb", "wb") as file:
        file.write(graph.graph_def())
    return "graph.pb"
