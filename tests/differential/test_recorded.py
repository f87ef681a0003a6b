"""Replays the differential cases whose answers were recorded."""

import pytest
import recordings
from cases import attempt, difference, load_generators


@pytest.mark.parametrize("entry", recordings.read_all(), ids=lambda entry: f"{entry['generator']}-{entry['seed']}")
def test_agrees_with_the_recorded_answer(entry):
    case = load_generators()[entry["generator"]].case(entry["seed"])
    assert difference(attempt(case.run), entry["result"], case.tolerance) is None, case.description
