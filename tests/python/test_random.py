"""What holds of random ops with no seed. The seeded streams are among the recorded differential cases."""

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, raises, run_op


@pytest.mark.parametrize(
    ("op", "mean", "deviation"),
    [("RandomUniform", 0.5, 12**-0.5), ("RandomStandardNormal", 0, 1), ("TruncatedNormal", 0, 0.8796)],
)
def test_every_run_and_session_draws_afresh(op, mean, deviation):
    g = Graph()
    samples, session = g.op(op, [40_001], dtype=np.float32), Session(g)
    draws = [session.run(samples), session.run(samples), Session(g).run(samples)]
    assert len({x.tobytes() for x in draws}) == 3
    # Ten standard errors.
    assert all(abs(x.mean() - mean) < 0.05 * deviation and abs(x.std() - deviation) < 0.04 * deviation for x in draws)


def test_the_stream_does_not_depend_on_the_threads():
    g = Graph()
    samples = g.op("StatelessTruncatedNormal", [30_000], [1, 2])
    assert Session(g, threads=1).run(samples).tobytes() == Session(g, threads=2).run(samples).tobytes()


def test_bad_arguments_fail():
    with raises(Code.INVALID_ARGUMENT, "minval"):
        run_op("RandomUniformInt", [3], 5, 5)
    with raises(Code.INVALID_ARGUMENT, "seed"):
        run_op("StatelessRandomUniform", [3], [1, 2, 3])
    with raises(Code.INVALID_ARGUMENT):
        run_op("TruncatedNormal", [-3], dtype=np.float32)
