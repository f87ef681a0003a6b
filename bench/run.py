"""Times Millrace beside its peers, and prints Markdown tables. A ratio above 1 means that Millrace is ahead.

A peer counts in a row only where it runs and its answer is right. The exit status is 1 if Millrace's is not.
"""

import argparse
import functools
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import geometric_mean, median

import installs
import numpy as np
from contenders import (
    NEWEST,
    NEWEST_XLA,
    ONNX_RUNTIME,
    OPENVINO,
    OURS,
    PEERS,
    REFERENCE,
    TENSORFLOWS,
    TIMER,
    Failure,
    Setting,
    check_answer,
    library_of,
    run,
    run_script,
    time_model,
)
from timing import Figures

Row = dict[str, Figures]  # By contender.
Table = dict[str, Row]

WORKLOADS = "mlp recommender lstm option_prices mobilenet_v2 efficientnet_b0 resnet50 bert_mini train_convnet"
BATCHES = "mlp_batch32 lstm_batch32 mobilenet_v2_batch32 resnet50_batch32 bert_mini_batch32"
HELD_OUT = """gru bidirectional_lstm audio_net unet densenet121 convnext odd_encoder n_body train_mlp train_transformer
translator tagger wavenet mobilenet_v3 heat_flow k_means train_separable"""
AVX2 = {"MILLRACE_CPU_TARGET": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "XLA_FLAGS": "--xla_cpu_max_isa=AVX2"}

# A peer that takes this many times as long as the best one on a model is not timed on that model again.
OUT_OF_THE_RACE = 3


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def medians(laps: list[Row]) -> Row:
    """Of the rounds that each contender finished. An answer is the same in all."""
    return {
        contender: {
            key: first if key == "answer" else median(lap[contender][key] for lap in laps if contender in lap)
            for key, first in figures.items()
        }
        for contender, figures in laps[0].items()
    }


def print_table(title: str, table: Table, key: str = "ms", peers: list[str] = PEERS) -> None:
    columns = [name for name in (OURS, *peers) if any(name in row for row in table.values())]
    print(f"\n### {title}\n\n| | {' | '.join(columns)} | Ratio |\n|---|{'--:|' * (len(columns) + 1)}")
    ratios = {}
    for name, row in table.items():
        if OURS in row and (rivals := [row[peer][key] for peer in peers if peer in row]):
            ratios[name] = min(rivals) / row[OURS][key]
        cells = [number(row[column][key]) if column in row else "" for column in columns]
        print(f"| {name} | {' | '.join(cells)} | {f'**{ratios[name]:.2f}**' if name in ratios else 'none'} |")
    if ratios:
        worst, behind = min(ratios, key=ratios.__getitem__), sum(ratio < 1 for ratio in ratios.values())
        print(f"\nGeometric mean {geometric_mean(ratios.values()):.2f}, worst {ratios[worst]:.2f} ({worst}),", end=" ")
        print(f"behind in {behind} of {len(ratios)}.", flush=True)


class Bench:
    def __init__(self, quick: bool, only: list[str], against: list[str]) -> None:
        self.quick, self.only, self.failed = quick, only, False
        self.seconds = 0.1 if quick else 0.4
        # The contenders take turns, so that a spell in which the machine is slow spoils one round at most.
        self.rounds = 1 if quick else 3
        self.peers = against or [peer for peer in PEERS if not (quick and peer in (NEWEST, NEWEST_XLA))]
        self.dropped: set[tuple[str, str]] = set()

    def chosen(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or any(part in name for part in self.only)]

    def fail(self, name: str, contender: str, failure: Failure) -> None:
        print(f"{name}, {contender}: {failure}", file=sys.stderr)
        self.failed |= contender == OURS

    def race(self, name: str, measure: Callable[[str], Figures], peers: Iterable[str] = TENSORFLOWS) -> Row:
        row = {}
        for contender in (OURS, *(peer for peer in peers if peer in self.peers)):
            try:
                row[contender] = measure(contender)
            except Failure as failure:
                self.fail(name, contender, failure)
        return self.agreeing(name, row)

    def agreeing(self, name: str, row: Row) -> Row:
        """Drops those whose figures carry an answer that is not the reference's."""
        for contender in [*row] if "answer" in row.get(REFERENCE, {}) else []:
            try:
                check_answer(np.array(row[contender]["answer"]), np.array(row[REFERENCE]["answer"]))
            except Failure as failure:
                self.fail(name, contender, failure)
                del row[contender]
        return row

    def race_model(self, folder: Path, setting: Setting) -> Row:
        name = folder.name
        peers = [peer for peer in PEERS if peer == REFERENCE or (name, peer) not in self.dropped]
        # ONNX Runtime has no switch for the instruction set.
        if not (folder / "model.onnx").exists() or setting.variables == AVX2:
            peers = [peer for peer in peers if peer != ONNX_RUNTIME]
        row = self.race(name, lambda contender: time_model(contender, folder, self.seconds, setting), peers)
        best = min((row[peer]["ms"] for peer in row.keys() - {OURS, ONNX_RUNTIME}), default=0)
        slow = (peer for peer in peers if peer not in row or row[peer]["ms"] > OUT_OF_THE_RACE * best)
        self.dropped |= {(name, peer) for peer in slow if peer != ONNX_RUNTIME}
        return row

    def models(self, title: str, place: str, names: str, setting: Setting, rounds: int = 1) -> Table:
        table: Table = {}
        for folder in installs.models(place, self.chosen(names.split())):
            table[folder.name] = medians([self.race_model(folder, setting) for _ in range(rounds)])
        print_table(f"{title}, ms a call", table)
        return table

    def workloads(self) -> None:
        table = self.models("The nine workloads", "WORKLOADS", WORKLOADS, Setting(), self.rounds)
        print_table("Cold start (load the library, load the model, first answer), ms", table, "cold_ms")
        print_table("Peak memory, MB", table, "peak_mb", TENSORFLOWS)

    def restarts(self) -> None:
        """A virtual machine's host may take back idle memory. A second start finds that of the first."""

        def measure(folder: Path, contender: str) -> Figures:
            time_model(contender, folder, 0.01, Setting())
            return time_model(contender, folder, 0.01, Setting())

        table: Table = {}
        for folder in installs.models("WORKLOADS", self.chosen(WORKLOADS.split())):
            peers = [REFERENCE, OPENVINO] + [ONNX_RUNTIME] * (folder / "model.onnx").exists()
            laps = [self.race(folder.name, functools.partial(measure, folder), peers) for _ in range(self.rounds)]
            table[folder.name] = medians(laps)
        print_table("Cold start, just after a process of the same kind has ended, ms", table, "cold_ms")

    def batch32(self) -> None:
        self.models("Batch 32", "MODELS", BATCHES, Setting(), self.rounds)

    def one_thread(self) -> None:
        self.models("One thread", "WORKLOADS", WORKLOADS, Setting(threads=1))

    def two_callers(self) -> None:
        self.models("Two concurrent callers", "WORKLOADS", WORKLOADS, Setting(callers=2))

    def avx2(self) -> None:
        self.models("AVX2 only", "WORKLOADS", WORKLOADS, Setting(variables=AVX2))

    def held_out(self) -> None:
        print_table("Their cold start, ms", self.models("Other models", "MODELS", HELD_OUT, Setting()), "cold_ms")

    def streams(self, job: str, folders: list[Path], amount: float, rounds: int = 1) -> Table:
        def measure(folder: Path, contender: str) -> Figures:
            return run_script(contender, "time_streams.py", job, folder, amount)

        return {
            folder.name: medians([self.race(folder.name, functools.partial(measure, folder)) for _ in range(rounds)])
            for folder in folders
        }

    def public_models(self, names: Iterable[str]) -> list[Path]:
        return [installs.shared() / "conformance/models" / name for name in self.chosen(names)]

    def public(self) -> None:
        names = sorted(case.parent.name for case in installs.shared().glob("conformance/models/*/case.json.xz"))
        table = self.streams("public", self.public_models(names), self.seconds / 2)
        print_table("The public models, ms a call", table)
        print_table("The public models, ms to load and run once", table, "cold_ms")

    def lengths(self) -> None:
        folders, calls = installs.models("MODELS", self.chosen(["lstm_any_length", "encoder_any_length"])), 500
        table = self.streams("lengths", folders, calls)
        print_table(f"Each length from 1 to {calls} once, ms in all", table)
        print_table("Their peak memory, MB (with Python's own)", table, "peak_mb")

    def inputs(self) -> None:
        calls = 100 if self.quick else 300
        table = self.streams("inputs", self.public_models(["tfx_taxi", "guesslang", "mtcnn"]), calls, self.rounds)
        print_table(f"{calls} calls with a different input each, ms in all", table)

    def ops(self) -> None:
        def measure(contender: str) -> Figures:
            return run_script(contender, "time_ops.py", self.seconds / 4 / self.rounds, *self.only)

        laps = [self.race("ops", measure) for _ in range(self.rounds)]
        rows = {
            name: medians([{contender: lap[contender][name] for contender in lap} for lap in laps])
            for name in laps[0].get(OURS, {})
        }
        print_table("Single eager ops, ms", {name: self.agreeing(name, row) for name, row in rows.items()})

    def eager(self) -> None:
        adds = self.race("adds", lambda each: run(each, installs.dispatch_timer(), library_of(each), "eager"))
        chain = self.race("chain", lambda each: run(each, TIMER, library_of(each), "chain", self.seconds))
        table = {
            f"AddV2 of 4×4, {mode}": {each: {"us": figures[f"{mode}_us"]} for each, figures in adds.items()}
            for mode in ("sync", "async")
        }
        table["Ten ops on a million floats, async"] = {each: {"us": 1e3 * chain[each]["ms"]} for each in chain}
        print_table("Eager dispatch, µs", table, "us")


TABLES = "workloads restarts public batch32 one_thread two_callers avx2 lengths inputs ops eager held_out"


def main() -> None:
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, epilog=installs.VARIABLES, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"all, or some of: {TABLES}")
    parser.add_argument("--quick", action="store_true", help="shorter timings, without the newest TensorFlow")
    parser.add_argument("--only", nargs="+", default=[], metavar="PART", help="the rows whose names contain one")
    parser.add_argument("--against", nargs="+", default=[], choices=PEERS, metavar="PEER", help=", ".join(PEERS))
    options = parser.parse_args()
    if unknown := {*options.tables} - {*TABLES.split()}:
        parser.error(f"no table {', '.join(unknown)}; there are: {TABLES}")
    installs.shared()
    bench = Bench(options.quick, options.only, options.against)
    for table in options.tables or TABLES.split():
        getattr(bench, table)()
    sys.exit(bench.failed)


if __name__ == "__main__":
    main()
