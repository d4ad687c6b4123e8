"""Finding the `evaluate.combine` call that a module is answering.

It calls its modules one after another and tells none of the others. Only the stack shows that a
later module can still fail the call, and which columns the user passed.
"""

import inspect
import traceback
from typing import Any, NamedTuple

import evaluate

_COMBINED = evaluate.CombinedEvaluations
_METHODS = {method.__code__ for method in (_COMBINED.add, _COMBINED.add_batch, _COMBINED.compute)}


class CombinedCall(NamedTuple):
    modules: list[Any]
    keywords: dict[str, Any]  # besides predictions and references
    adds_rows: bool


def combined_call(module: Any) -> CombinedCall | None:
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code in _METHODS:
            modules, keywords = frame.f_locals["self"].evaluation_modules, frame.f_locals["kwargs"]
            adds_rows = frame.f_code.co_name != "compute"
            return CombinedCall(modules, keywords, adds_rows) if module in modules else None
    return None
