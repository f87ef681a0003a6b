"""Strings, their encodings, and the ops that show or summarise tensors."""

import gzip
import zlib

import numpy as np
from cases import COMPLEXES, FLOATS, INDICES, INTEGERS, REALS, call, generator, steps
from millrace_testing import Session

PIECES = ["a", "b", "Z", " ", " ", ",", "\t", "<>", "é", "ß", "Σ", "İ", "世", "😊", "0123456789"]
BROKEN = [b"\xff", b"\xc3", b"\xe4\xb8", b"\xed\xa0\x80", b"\x01"]


def word(r, pieces=PIECES, most=7):
    chosen = (r.pick(*pieces) for _ in range(r.randint(most + 1)))
    return b"".join(x if isinstance(x, bytes) else x.encode() for x in chosen)


def filled(shape, make):
    return np.array([make() for _ in range(int(np.prod(shape)))], object).reshape(shape)


def words(r, shape=None, pieces=PIECES):
    return filled(r.shape((0, 2), most=4) if shape is None else shape, lambda: word(r, pieces))


def splits_of(r, size, dtype=np.int64):
    return np.array([0, *sorted(r.randint(0, size + 1, r.randint(4))), size], dtype)


@generator(recorded=12)
def joins(r):
    x, separator = words(r, r.shape((1, 3), most=3)), r.pick("", "--")
    axes = r.permutation(x.ndim)[: r.randint(x.ndim + 1)] - r.pick(0, x.ndim)
    tokens, ids = words(r, [r.size(7)]), r.array(x.shape[:1], r.pick(*INDICES), 0, 3)
    widths = [*r.randint(1, 5, r.randint(1, 3))]
    grams = {"separator": "|", "ngram_widths": widths, "left_pad": "<", "right_pad": ">", "pad_width": r.randint(-1, 3)}
    return r.pick(
        call("StringJoin", [x, word(r), words(r, x.shape)], separator=separator),
        call("ReduceJoin", x, axes.astype(np.int32), separator=separator, keep_dims=r.flip()),
        call("UnsortedSegmentJoin", x, ids, np.int32(r.pick(3, 4, 5)), separator=separator),
        call("StringNGrams", tokens, splits_of(r, len(tokens)), preserve_short_sequences=r.flip(), **grams),
        call("ShardedFilename", word(r), np.int32(r.randint(200_000)), np.int32(7)),
        call("ShardedFilespec", word(r), np.int32(r.randint(200_000))),
    )


@generator(recorded=16)
def pieces(r):
    x, unit = words(r, [r.size(4)]), r.pick("BYTE", "UTF8_CHAR")
    bounds = r.array([2, *r.pick([], x.shape)], r.pick(*INDICES), -3, 4)
    # Counting characters, the reference refuses some negative lengths.
    bounds[1] = np.abs(bounds[1]) if unit == "UTF8_CHAR" else bounds[1]
    return r.pick(
        call("StringSplit", x, r.pick(b"", b" ", b" ,a"), skip_empty=r.flip()),
        call("StringSplitV2", x, r.pick(b"", b" ", b"<>"), maxsplit=r.randint(-1, 3)),
        call("StringLength", words(r), unit=unit),
        call("StringStrip", words(r)),
        call("Substr", x + r.pick(b"", b"xyzw"), *bounds, unit=unit),
        call(r.pick("StringLower", "StringUpper"), words(r), encoding=r.pick("", "utf-8")),
    )


@generator(recorded=16)
def hashes(r):
    x, buckets = words(r), r.pick(10, 2**62)
    return r.pick(
        call(r.pick("StringToHashBucket", "StringToHashBucketFast"), x, num_buckets=buckets),
        call("StringToHashBucketStrong", x, num_buckets=buckets, key=[*r.randint(-(2**60), 2**60, 2)]),
        call(
            "Fingerprint", r.array(r.shape((1, 2), most=4, least=1), r.pick(bytes, np.float32, np.int8)), b"farmhash64"
        ),
    )


@generator(recorded=8)
def patterns(r):
    x, pattern = words(r), r.pick(".*a.*", r"(\pL)(\s*)", "[^b]*", "", "(")
    rewrite, everywhere = r.pick("", r"[\0]", r"\1"), r.flip()
    return r.pick(
        call("RegexFullMatch", x, pattern.encode()),
        call("StaticRegexFullMatch", x, pattern=pattern),
        call("RegexReplace", x, pattern.encode(), rewrite.encode(), replace_global=everywhere),
        call("StaticRegexReplace", x, pattern=pattern, rewrite=rewrite, replace_global=everywhere),
    )


@generator(recorded=20)
def as_string(r):
    dtype = r.pick(*FLOATS, *FLOATS, *INTEGERS, *COMPLEXES, np.bool_, bytes)
    x, attrs = r.array([4], dtype, *r.pick((-4, 4), (0, 1e-3), (-6e4, 6e4))), {}
    if dtype in FLOATS:
        x, attrs = r.sprinkled(x), {"precision": r.pick(-1, 2, 3, 12), r.pick("scientific", "shortest"): r.flip()}
    return call("AsString", x, width=r.pick(-1, 3, 14), fill=r.pick("", "", "0", " ", "+", "-", "#"), **attrs)


@generator(recorded=20)
def to_number(r):
    spellings = ["12", " -7 ", "+3", "1.5", "-.5e3", "1e-50", "1e50", "inf", "-Infinity", "nan", "0x1F", "", "1 2"]
    spellings += ["2147483648", "-9223372036854775808", "--1", "1.", "1e", "007", "1,5", "\t4\n"]
    dtype = r.pick(np.float32, np.float32, np.float64, *INDICES, np.uint32, np.uint64)
    return call("StringToNumber", r.pick(*spellings).encode(), out_type=dtype)


@generator(recorded=12)
def csv(r):
    fields = ["1", "-2", "3", "", '"4"', " 5", "NA"], ["x", "", '"a,b"', '"say ""hi"""', '""', " y ", "z", 'q"']
    records = filled([r.size(3)], lambda: ",".join(r.pick(*fields[i % 2]) for i in range(3)).encode())
    defaults = [np.array([7][: r.pick(0, 1, 1, 1)], r.pick(*INDICES)), np.array([b"?"], object), np.float32([0.5])]
    selected = r.pick([], [], [0, 2], [1])
    attrs = {"select_cols": selected, "na_value": r.pick("", "NA"), "use_quote_delim": r.flip(0.9)}
    return call("DecodeCSV", records, [defaults[i] for i in selected or range(3)], **attrs)


@generator(recorded=16)
def encodings(r):
    size, dtype = r.pick(0, 8, 16, 6), r.pick(np.uint8, np.int16, np.int32, np.int64)
    raw, kind = filled(r.shape((0, 2), most=3), lambda: r.bytes(size)), r.pick("ZLIB", "GZIP")
    packed = zlib.compress(word(r) * 9) if kind == "ZLIB" else gzip.compress(word(r) * 9, mtime=0)
    return r.pick(
        call("EncodeBase64", words(r), pad=r.flip()),
        call("DecodeBase64", word(r, ["QUJD", "-_8A"]) + r.pick(b"", b"QQ", b"QQ==", b"QUI=", b"Q", b"Q+==", b"QQ=")),
        call("DecodeRaw", raw, out_type=dtype, little_endian=r.flip()),
        call("DecodePaddedRaw", words(r), np.int32(r.pick(8, 16, 6)), out_type=dtype),
        call("DecodeCompressed", packed, compression_type=kind),
    )


@generator(recorded=4)
def serialized_tensors(r):
    x = r.array(r.shape((0, 2), most=3), r.pick(*REALS, bytes, np.bool_))

    def run(g):
        return Session(g).run(g.op("ParseTensor", g.op("SerializeTensor", x), out_type=x.dtype))

    return steps(f"ParseTensor({x.dtype})", run)


@generator(recorded=20)
def unicode(r):
    x, output = words(r, [r.size(3)], PIECES + BROKEN), r.pick("UTF-8", "UTF-16-BE", "UTF-32-BE")
    policy = {"errors": r.pick("replace", "replace", "ignore", "strict"), "replacement_char": r.pick(65533, 63)}
    reading = {"input_encoding": r.pick("UTF-8", "UTF-8", "ISO-8859-1"), "replace_control_characters": r.flip()}
    points = r.choice([65, 233, 0x4E16, 0x1F60A, 0x3A3, 0xD800, 0xFFFF, 0x110000, -1], r.size(6)).astype(np.int32)
    if policy["errors"] == "ignore":  # The reference lets these two through.
        points[(points == 0xD800) | (points == 0xFFFF)] = 66
    wide = word(r).decode().encode("utf-16-le")
    return r.pick(
        call("UnicodeDecode", x, **policy, **reading),
        call("UnicodeDecodeWithOffsets", x, **reading),
        call("UnicodeEncode", points, splits_of(r, len(points)), output_encoding=output, **policy),
        call("UnicodeTranscode", x, output_encoding=output, **policy, **reading),
        call("UnicodeTranscode", wide, input_encoding="UTF-16-LE", output_encoding=output),
        call("UnicodeScript", points),
    )


@generator(recorded=12)
def formats(r):
    shape, dtype = r.shape((0, 3), 7, 1), r.pick(np.float32, np.float64, np.float16, np.int8, np.int64, np.bool_)
    x = r.pick(r.array(shape, dtype), words(r, shape[:1]))
    return call("StringFormat", [x, np.int32(1)], template="{} and {}.", placeholder="{}", summarize=r.pick(1, 2, 3))


@generator(recorded=6)
def summaries(r):
    values = r.array([r.size(9)], r.pick(np.float32, np.int32), -50, 50)

    def run(g):
        scalars = g.op("ScalarSummary", np.array([b"a", b"b"], object), np.float64([0, values.sum()]))
        return Session(g).run(g.op("MergeSummary", [scalars, g.op("HistogramSummary", b"h", values)]))

    return steps(f"MergeSummary({values})", run)


@generator(recorded=16)
def debug_values(r):
    x = r.sprinkled(r.array(r.shape((0, 7), most=9, elements=3000), r.pick(np.float32, np.float64)))
    bounds = r.pick({}, {"lower_bound": -1, "upper_bound": 2})
    return r.pick(
        call("DebugNanCount", x, tensor_name="x:0"),
        call("DebugNumericSummary", x, tensor_name="x:0", **bounds),
        call("DebugNumericSummaryV2", x, tensor_debug_mode=r.pick(2, 3, 4, 5, 8), tensor_id=3),
        call(r.pick("CheckNumerics", "CheckNumericsV2"), x.ravel()[:9], message="{x}"),
        call("Assert", np.bool_(r.flip()), [b"why", x]),
    )
