"""The metrics, `measure` and the studies give the release's keys and values."""

import pytest

from tests.release import cases
from tests.release.compare import differences

SCORES = cases.expected("scores")


@pytest.mark.parametrize("name", cases.SCORES)
def test_scores(name):
    assert not list(differences(SCORES[name], cases.SCORES[name]()))
