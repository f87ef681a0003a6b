"""Example and SequenceExample parsing, in every spelling."""

import numpy as np
from cases import INDICES, call, generator
from text import filled, word
from wire_format import encode

DTYPES = {"f": np.float32, "i": np.int64, "s": bytes}


def feature(r, kind, count):
    if kind == "s":
        return {1: {1: [word(r) for _ in range(count)]}}
    if kind == "f":
        return {2: {1: r.array([count]).tobytes()} if count else {}}
    return {3: {1: [int(x) for x in r.randint(-(2**40), 2**40, count)]}}


def entries(r, names, make):
    """A name is its kind, then 2 where it has two values and a letter where it has any number."""
    count = {"2": lambda: 2, "e": lambda: 2 * r.randint(3)}
    chosen = [name for name in [*r.permutation(names), "fx"] if r.flip(0.9)]
    return {1: [{1: str(x), 2: make(x[0], count.get(x[1], lambda: r.randint(4)))} for x in chosen]}


class Features:
    def __init__(self, r, dense_kinds):
        self.sparse, self.dense, self.ragged = (
            [kind + r.pick(*suffixes) for kind in r.permutation([*DTYPES])[: r.randint(least, 3)]]
            for suffixes, least in (("a", 0), (dense_kinds, 1), ("r", 0))
        )
        self.names = self.sparse + self.dense + self.ragged
        self.shapes = [[2] if x[1] == "2" else [None, 2] for x in self.dense]
        self.defaults = [r.array(r.pick([2], [2], [0]) if x[1] == "2" else [], DTYPES[x[0]]) for x in self.dense]
        self.split_types = [r.pick(*INDICES) for _ in self.ragged]

    def keys(self):
        return [np.array([x.encode() for x in names], object) for names in (self.sparse, self.dense, self.ragged)]


def types(names):
    return [DTYPES[name[0]] for name in names]


def example(r, features, lists=None):
    def steps(kind, count):
        return {1: [feature(r, kind, count()) for _ in range(r.randint(4))]}

    message = {1: entries(r, features.names, lambda kind, count: feature(r, kind, count()))}
    data = encode(message | ({2: entries(r, lists.names, steps)} if lists else {}))
    return data[:-1] if r.flip(0.01) else data


NO_NAMES = np.array([], object)


@generator(recorded=16)
def examples(r):
    f = Features(r, "2e")
    batch, one = (
        filled([r.size(r.pick(4, 4, 4, 300) if r.seed_number > 15 else 3)], lambda: example(r, f)),
        example(r, f),
    )
    attrs = {"sparse_types": types(f.sparse), "dense_shapes": f.shapes}
    ragged = {"ragged_value_types": types(f.ragged), "ragged_split_types": f.split_types}
    count, (sparse, dense, _) = {"num_sparse": len(f.sparse)}, f.keys()
    return r.pick(
        call("ParseExampleV2", batch, NO_NAMES, *f.keys(), f.defaults, **attrs, **ragged, **count),
        call("ParseExampleV2", one, NO_NAMES, *f.keys(), f.defaults, **attrs, **ragged, **count),
        call("ParseExample", batch, NO_NAMES, [*sparse], [*dense], f.defaults, **attrs),
        call("ParseSingleExample", one, f.defaults, sparse_keys=f.sparse, dense_keys=f.dense, **attrs, **count),
    )


@generator(recorded=12)
def sequence_examples(r):
    f, lists = Features(r, "2"), Features(r, "2")
    is_batch = r.flip()
    if not is_batch:  # The reference leaves the outer splits of one example uninitialised.
        f.ragged = f.split_types = lists.ragged = lists.split_types = []
    batch, one = filled([r.size(3, least=1)], lambda: example(r, f, lists)), example(r, f, lists)
    optional = r.array([len(lists.dense)], np.bool_) | r.flip()
    optional_names = lists.keys()[1][optional]
    attrs = {
        "context_sparse_types": types(f.sparse),
        "context_dense_shapes": f.shapes,
        "feature_list_sparse_types": types(lists.sparse),
        "feature_list_dense_types": types(lists.dense),
        "feature_list_dense_shapes": lists.shapes,
    }
    counts = {"Ncontext_sparse": len(f.sparse)}
    counts |= {"Nfeature_list_sparse": len(lists.sparse), "Nfeature_list_dense": len(lists.dense)}
    ragged, keys = {}, {"Ncontext_dense": len(f.dense), "feature_list_dense_missing_assumed_empty": [*optional_names]}
    for prefix, part in (("context", f), ("feature_list", lists)):
        ragged |= {f"{prefix}_ragged_value_types": types(part.ragged), f"{prefix}_ragged_split_types": part.split_types}
        keys |= {f"{prefix}_sparse_keys": part.sparse, f"{prefix}_dense_keys": part.dense}
    newest = NO_NAMES, *f.keys(), *lists.keys(), optional, f.defaults
    key_lists = [[*x] for x in f.keys()[:2] + lists.keys()[:2]]
    return r.pick(
        call("ParseSequenceExampleV2", batch if is_batch else one, *newest, **attrs, **counts, **ragged),
        call("ParseSequenceExample", batch, NO_NAMES, f.defaults, **attrs, **counts, **keys),
        call("ParseSingleSequenceExample", one, optional_names, *key_lists, f.defaults, b"", **attrs),
    )
