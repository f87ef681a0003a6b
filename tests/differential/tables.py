"""Hash tables, through a history of changes."""

import tempfile

import numpy as np
from cases import attempt, generator, steps
from millrace_testing import Session


def keys_of(r, shape, dtype):
    numbers = r.array(shape, np.int64, 1, 12 if r.seed_number < 8 else 200)
    return np.char.encode(numbers.astype(str)).astype(object) if dtype is bytes else numbers.astype(dtype)


@generator(recorded=8)
def mutable(r):
    key_dtype, value_dtype = r.pick(np.int64, bytes), r.pick(np.float32, np.int64)
    op = r.pick("MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2")
    value_shape = [] if op == "MutableHashTableV2" else [2]
    attrs = {"key_dtype": key_dtype, "value_dtype": value_dtype} | ({"value_shape": [2]} if value_shape else {})
    reserved = ([b"", b"-"] if key_dtype is bytes else [*np.int64([0, -1])]) if "Dense" in op else []
    attrs |= {"initial_num_buckets": 4} if reserved else {}
    history = [(keys_of(r, [n], key_dtype), r.array([n, *value_shape], value_dtype)) for n in r.randint(1, 60, 5)]
    probes, fallback = keys_of(r, [12] if reserved else [3, 4], key_dtype), r.array(value_shape, value_dtype)

    def run(g):
        table, copy, session, results = g.op(op, *reserved, **attrs), g.op(op, *reserved, **attrs), Session(g), []
        contents = g.op("LookupTableExportV2", table, Tkeys=key_dtype, Tvalues=value_dtype)
        for keys, values in history:
            session.run(targets=[g.op("LookupTableInsertV2", table, keys, values)])
            # After a removal, the reference's dense table may store a key twice.
            if not reserved or keys is history[-1][0]:
                session.run(targets=[g.op("LookupTableRemoveV2", table, keys[::3])])
            session.run(targets=[g.op("LookupTableImportV2", copy, *contents)])
            results += session.run(
                [g.op("LookupTableSizeV2", table), g.op("LookupTableFindV2", copy, probes, fallback)]
            )
        return results

    return steps(f"{op}({key_dtype}, {value_dtype})", run)


@generator(recorded=8)
def static(r):
    version, key_dtype = r.pick("", "V2"), r.pick(np.int64, np.int32, bytes)
    keys, probes = keys_of(r, [r.size(6, 1)], key_dtype), keys_of(r, [5], key_dtype)
    values = r.array(keys.shape, r.pick(np.int32, bytes, np.float32))

    def run(g):
        table, session = g.op(f"HashTable{version}", key_dtype=key_dtype, value_dtype=values.dtype), Session(g)
        found = g.op(f"LookupTableFind{version}", table, probes, values[:1].reshape([]))
        fill = [g.op(f"InitializeTable{version}", table, keys, values)]
        results = [attempt(session.run, found), attempt(session.run, targets=fill)]
        return results + ([] if results[1] else [session.run(found), session.run(targets=fill)])

    return steps(f"HashTable{version}({keys}, {values})", run)


@generator(recorded=16)
def vocabularies(r):
    lines = [f"{word}\t{r.randint(9)}" for word in r.permutation(["a", "b c", "é", " d"])]
    lines.insert(r.randint(5), r.pick("e\t1", "e\t1", "e\t1", "", "f", "a\t99"))
    ending = r.pick("\n", "\r\n")
    contents = (r.pick("", "\ufeff") + ending.join(lines) + r.pick("", ending)).encode()
    attrs = {"key_index": r.pick(-2, 0), "value_index": r.pick(-1, 1), "vocab_size": r.pick(-1, -1, 3, 9)}
    attrs["offset"] = r.pick(0, 2)
    if "a\t99" in lines:  # With two faults, either may be reported.
        attrs["vocab_size"] = -1
    probes = np.array([x.encode() for line in lines for x in (line, line.partition("\t")[0])], object)

    def run(g):
        table, session = g.op("HashTableV2", key_dtype=bytes, value_dtype=np.int64), Session(g)
        with tempfile.NamedTemporaryFile() as file:
            file.write(contents)
            file.flush()
            session.run(targets=[g.op("InitializeTableFromTextFileV2", table, file.name.encode(), **attrs)])
        return session.run([g.op("LookupTableSizeV2", table), g.op("LookupTableFindV2", table, probes, np.int64(-1))])

    return steps(f"InitializeTableFromTextFileV2({contents}, {attrs})", run)
