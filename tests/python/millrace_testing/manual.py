"""The examples in the manual.

A `pycon` block is a doctest. In a `console` block, a line after `$ ` is a command and the others are what it prints,
with `...` for anything. A block whose first line has a path after the language is a file: an excerpt of the
project's, or else one that the page's commands need. `sh` blocks, which install or build, are not run.
"""

import doctest
import os
import re
import subprocess

from .library import ROOT

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page):
    """The language, the path and the text of each."""
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_console(page, folder, **variables):
    """Runs the page's commands in one shell, in a folder that has the project's examples."""
    (folder / "examples").symlink_to(ROOT / "examples")
    script, expected = "", ""
    for language, path, text in blocks(page):
        if path:
            (folder / path).write_text(text)
        for line in text.splitlines(keepends=True) if language == "console" else []:
            if line.startswith("$ "):
                script += line[2:]
            else:
                expected += line
    assert script, f"{page} has no commands"
    printed = subprocess.check_output(["bash", "-ec", script], cwd=folder, env=os.environ | variables, text=True)
    assert doctest.OutputChecker().check_output(expected, printed, FLAGS), printed
