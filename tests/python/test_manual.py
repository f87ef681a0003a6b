"""The manual's examples run, and its links lead somewhere."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from millrace_testing.library import ROOT
from millrace_testing.manual import FLAGS, blocks, run_console

PAGES = [str(path.relative_to(ROOT)) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "\n".join(text for language, _, text in blocks(page) if language == "pycon")
    result = doctest.DocTestRunner(optionflags=FLAGS).run(doctest.DocTestParser().get_doctest(text, {}, page, page, 0))
    assert result.attempted and not result.failed


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md"])
def test_commands(page, tmp_path):
    run_console(page, tmp_path, PATH=f"{ROOT / 'build/bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}")


def test_building_against_an_install_that_has_moved(tmp_path):
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", tmp_path / "first"], check=True)
    run_console("docs/switching.md", tmp_path, MILLRACE=(tmp_path / "first").rename(tmp_path / "second"))


def test_the_walk_through_quotes_the_real_files():
    excerpts = [(path, text) for _, path, text in blocks("docs/contributing.md") if path]
    assert excerpts and [path for path, text in excerpts if text not in (ROOT / path).read_text()] == []


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", (ROOT / page).read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], file
