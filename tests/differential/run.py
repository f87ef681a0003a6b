#!/usr/bin/env python3
"""Runs seeded random cases on Millrace and on TensorFlow's own library, and compares values and status codes."""

import argparse
import collections
import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "python"))

import recordings  # noqa: E402
from cases import difference, load_generators  # noqa: E402
from millrace_testing import StatusError  # noqa: E402
from millrace_testing.library import LIBRARY  # noqa: E402

CRASHED = "CRASHED"
SECONDS_PER_CASE = 30

# `result` is the name of the status code where the case failed.
Outcome = collections.namedtuple("Outcome", "result message")


def work():
    """Runs in a process of its own, since the two libraries export the same names, and either might crash."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    generators = load_generators()
    for name, seed in pickle.load(sys.stdin.buffer):
        signal.alarm(SECONDS_PER_CASE)
        try:
            outcome = generators[name].case(seed).run(), ""
        except StatusError as error:
            outcome = error.code.name, error.message
        signal.alarm(0)
        pickle.dump(outcome, answers)
        answers.flush()


def outcomes(library, jobs):
    """Yields one for each job, starting a new process after a crash."""
    library, done = Path(library).absolute(), 0
    search_path = os.pathsep.join(filter(None, [str(library.parent), os.environ.get("LD_LIBRARY_PATH")]))
    settings = {"MILLRACE_LIBRARY": str(library), "LD_LIBRARY_PATH": search_path, "TF_CPP_MIN_LOG_LEVEL": "3"}
    while done < len(jobs):
        command, pipe = [sys.executable, __file__, "--work"], subprocess.PIPE
        with (
            tempfile.TemporaryFile("w+") as log,
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=os.environ | settings) as worker,
        ):
            pickle.dump(jobs[done:], worker.stdin)
            worker.stdin.close()
            while done < len(jobs):
                done += 1
                try:
                    yield Outcome(*pickle.load(worker.stdout))
                except (EOFError, pickle.UnpicklingError):
                    if worker.wait() > 0:
                        log.seek(0)
                        sys.exit(f"{log.read()[-3000:]}the case {jobs[done - 1]} could not be run on {library}")
                    yield Outcome(CRASHED, signal.strsignal(-worker.returncode))
                    break


def has_answer(outcome):
    """The reference has kernels for fewer dtypes than its schemas allow, and some bad inputs end it."""
    crashed = isinstance(outcome.result, str) and outcome.result == CRASHED
    return not crashed and not any(text in outcome.message for text in ("No OpKernel", "No registered"))


def compare(generators, jobs, options):
    faults, unanswered = collections.Counter(), 0
    both = zip(jobs, outcomes(options.library, jobs), outcomes(options.reference, jobs), strict=True)
    for (name, seed), got, want in both:
        case = generators[name].case(seed)
        if not has_answer(want) and not (isinstance(got.result, str) and got.result == CRASHED):
            unanswered += 1
        elif fault := difference(got.result, want.result, case.tolerance):
            kind = name, case.description.partition("(")[0]
            faults[kind] += 1
            if faults[kind] <= options.show:
                print(f"{name} seed {seed}: {case.description}\n    {fault} {got.message or want.message:.300}")
    agreed = len(jobs) - unanswered - faults.total()
    print(f"{agreed} cases agree, {faults.total()} differ, and the reference has no answer to {unanswered}")
    return not faults


def record(generators, names, reference):
    for family, members in itertools.groupby(names, lambda name: name.partition(".")[0]):
        jobs = [(name, seed) for name in members for seed in range(generators[name].recorded)]
        answers = zip(jobs, outcomes(reference, jobs), strict=True)
        entries = [{"generator": n, "seed": seed, "result": x.result} for (n, seed), x in answers if has_answer(x)]
        if entries:
            recordings.write(family, entries)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="path of TensorFlow's libtensorflow.so")
    parser.add_argument("names", nargs="*", help="only these families, or family.generator")
    parser.add_argument("--library", default=LIBRARY, help="path of Millrace's libtensorflow.so")
    parser.add_argument("--count", type=int, default=50, help="cases from each generator")
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    parser.add_argument("--show", type=int, default=2, help="differences to print for each op")
    parser.add_argument("--record", action="store_true", help="rewrite the recorded answers of these families")
    options = parser.parse_intermixed_args()

    generators = load_generators()
    wanted = {name.partition(".")[0] for name in options.names} if options.record else set(options.names)
    names = [name for name in generators if not wanted or wanted & {name, name.partition(".")[0]}]
    if not names:
        parser.error(f"there is no such generator; choose from {', '.join(generators)}")
    if options.record:
        record(generators, names, options.reference)
    else:
        jobs = list(itertools.product(names, range(options.seed, options.seed + options.count)))
        sys.exit(not compare(generators, jobs, options))


if __name__ == "__main__":
    work() if sys.argv[1:] == ["--work"] else main()
