"""For tests that need a process of their own: those that cap it, fork it, or measure its memory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

IS_SANITIZED = "MILLRACE_SANITIZED" in os.environ
needs_plain_build = pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer changes memory and time")


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def in_new_process(function, *arguments, **environment):
    """Calls a function of a test module, which passes by returning. The arguments must survive repr."""
    code = f"import {function.__module__} as module; module.{function.__name__}(*{arguments!r})"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1", **environment}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
