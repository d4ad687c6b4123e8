"""Keeping `generate` from stopping at text that only spells a healed prompt again."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

# From the ids of all rows, one row's number and the stop strings, to whether that row may stop.
MayStop = Callable[[Any, int, Sequence[str]], bool]


def filter_stop_strings(may_stop: MayStop) -> None:
    """From inside a logits processor, give `may_stop` a veto in the running `generate` call.

    That call builds its criteria itself, and no argument reaches them. Nor can `heal_prompt`
    return `stopping_criteria`, which would clash with the caller's own. So they are found on the
    stack, in a list that lasts only for the call.
    """
    from transformers import StopStringCriteria

    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if not frame.f_globals.get("__name__", "").startswith("transformers."):
            continue
        if isinstance(criteria := frame.f_locals.get("stopping_criteria"), list):
            for position, criterion in enumerate(criteria):
                if isinstance(criterion, StopStringCriteria):
                    criteria[position] = _Filtered(criterion, may_stop)
            return


class _Filtered:
    def __init__(self, criterion: Any, may_stop: MayStop) -> None:
        self._criterion, self._may_stop = criterion, may_stop

    def __call__(self, input_ids: Any, scores: Any, **options: Any) -> Any:
        stops = self._criterion(input_ids, scores, **options)
        for row in stops.nonzero().flatten().tolist():
            stops[row] = self._may_stop(input_ids, row, self._criterion.stop_strings)
        return stops
