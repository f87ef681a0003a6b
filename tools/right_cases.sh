#!/usr/bin/env bash
# Prints a conformance corpus, a .jsonl.xz file, without the cases whose recorded answers are wrong.
set -euo pipefail
xzcat "$1" | grep -vFf <(awk '!/^#/ { print $1 }' "$(dirname "$0")/../tests/conformance/wrong_answers.txt") | xz -0
