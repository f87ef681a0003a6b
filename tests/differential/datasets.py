"""Random pipelines over one int64 component."""

import numpy as np
from cases import attempt, generator, steps
from millrace_testing import Graph, Session

SCALARS = {"output_types": [np.int64], "output_shapes": [[]]}
ANY_SHAPE = {"output_types": [np.int64], "output_shapes": [None]}
ZERO, ONE, THREE = np.int64([0, 1, 3])


def function(name, body):
    g = Graph()
    x = g.placeholder(np.int64, [])
    return g.to_function(name, [x], [body(g, x)])


def short_range(g, x):
    return g.op("RangeDataset", ZERO, g.op("FloorMod", x, np.int64(4)), ONE, **SCALARS)


def stage(r):
    """An op, its other inputs, and its attrs. A function is given by its name."""
    count, size, seeds = np.int64(r.randint(-1, 9)), np.int64(r.randint(1, 6)), r.array([2], np.int64, 1, 99)
    return r.pick(
        (r.pick("TakeDataset", "SkipDataset"), [count], {}),
        ("RepeatDataset", [np.int64(r.pick(-1, 1, 2, 3))], {}),
        ("ShardDataset", [size, size // 2], {}),
        ("ShuffleDataset", [size, *seeds], {"reshuffle_each_iteration": r.flip()}),
        ("PrefetchDataset", [size], {}),
        ("CacheDataset", [b""], {}),
        ("MapDataset", [[]], {"f": "triple", "preserve_cardinality": True}),
        ("TakeWhileDataset", [[]], {"predicate": "not_three"}),
        ("FilterDataset", [[]], {"predicate": "not_three"}),
        ("FlatMapDataset", [[]], {"f": "short_range"}),
        ("InterleaveDataset", [[], size, np.int64(r.randint(1, 3))], {"f": "short_range"}),
    )


@generator(recorded=30)
def pipelines(r):
    stages, values = [stage(r) for _ in range(r.randint(4))], r.array([r.size(9)], np.int64, 0, 9)
    # Filtering an endless dataset may never give an element.
    stages = [x for i, x in enumerate(stages) if x[0] != "RepeatDataset" or x[1][0] >= 0 or i == len(stages) - 1]
    bounds, size = [*r.array([2], np.int64, -3, 9), np.int64(r.pick(1, 2, -1))], np.int64(r.randint(1, 4))
    ending, drop = r.pick("", "batch", "padded", "zip"), np.bool_(r.flip())

    def run(g):
        functions = {
            "triple": function("triple", lambda f, x: f.op("Mul", x, THREE)),
            "not_three": function("not_three", lambda f, x: f.op("NotEqual", x, THREE)),
            "short_range": function("short_range", short_range),
        }
        slices = g.op("TensorSliceDataset", [values], output_shapes=[[]])
        data = g.op("ConcatenateDataset", slices, g.op("RangeDataset", *bounds, **SCALARS), **SCALARS)
        for op, inputs, attrs in stages:
            data = g.op(op, data, *inputs, **{k: functions.get(v, v) for k, v in attrs.items()}, **SCALARS)
        declared = ANY_SHAPE
        if ending in ("batch", "padded"):
            data = g.op("BatchDatasetV2", data, size, drop, output_types=[np.int64], output_shapes=[[None]])
        if ending == "padded":
            data = g.op("PaddedBatchDatasetV2", data, THREE, [np.int64([-1])], [-ONE], drop, output_shapes=[[None] * 2])
        if ending == "zip":
            declared = {name: both * 2 for name, both in SCALARS.items()}
            data = g.op("ZipDataset", [data, slices], **declared)
        iterator, session = g.op("Iterator", shared_name="", container="", **declared), Session(g)
        element = g.op("IteratorGetNext", iterator, **declared)
        results = [attempt(session.run, element), session.run(g.op("DatasetCardinality", data))]
        session.run(targets=[g.op("MakeIterator", data, iterator)])
        return results + [attempt(session.run, element) for _ in range(15)]

    return steps(f"Iterator({values}, {bounds}, {stages}, {ending})", run)
