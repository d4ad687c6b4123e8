"""Telling users what to change: the errors, the checks that raise them, and the options' names."""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from numbers import Integral, Real
from typing import Any, TypeVar

Group = TypeVar("Group")

# A flag that is repeated to give a list is named for one item.
_REPEATED = {"special_tokens", "weights", "domains", "languages"}
_SWITCHES = {
    *("add_bos", "balance", "create_pr", "damp", "exact", "fim", "keep_ascii", "overwrite"),
    *("private", "resume", "sample_by_weight", "show_progress", "skip_repeats", "standard"),
    *("allow_private_tokens", "skip_secrets", "strict", "whole_characters"),
}
# Not a context variable, since threads that read and count must see it too.
_on_command_line = False


class UsageError(ValueError):
    """Bad input or settings. The message names the cause and the fix, and is shown as it is."""


class TokenizerWarning(UserWarning):
    """The job finished, but not quite as asked."""


def import_extra(module: str, needed_by: str, *, extra: str | None = None) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = f"hf-compress-bpe[{extra or module}]"
        raise UsageError(f"{needed_by} needs {module}: pip install '{package}'.") from error


@contextmanager
def rust_errors_as(
    explain: Callable[[BaseException], Exception],
    expected: type[Exception] | tuple[()] = Exception,
) -> Iterator[None]:
    """Raise `explain(error)` in place of an `expected` error or a panic.

    `tokenizers` and tiktoken panic with a class that is neither importable nor an Exception.
    """
    try:
        yield
    except BaseException as error:
        if not (isinstance(error, expected) or type(error).__name__ == "PanicException"):
            raise
        raise explain(error) from error


@contextmanager
def naming_flags() -> Iterator[None]:
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def is_command_line() -> bool:
    return _on_command_line


def flag_for(keyword: str) -> str:
    return "--" + (keyword[:-1] if keyword in _REPEATED else keyword).replace("_", "-")


def option(keyword: str, value: object = None) -> str:
    """An option for a message: a keyword to a Python caller, a flag on the command line.

    >>> option("on_error", "skip")
    "on_error='skip'"
    >>> with naming_flags():
    ...     option("on_error", "skip"), option("overwrite", True)
    ('--on-error skip', '--overwrite')
    """
    if not _on_command_line:
        return keyword if value is None else f"{keyword}={value!r}"
    if value is False:
        return f"--no-{flag_for(keyword)[2:]}"
    return flag_for(keyword) + ("" if value is None or value is True else f" {value}")


def options(values: Mapping[str, object]) -> str:
    """Several, ready to be pasted into a command or a call."""
    if not _on_command_line:
        return ", ".join(option(*each) for each in values.items())
    quoted = {name: shlex.quote(v) if isinstance(v, str) else v for name, v in values.items()}
    return " ".join(option(*each) for each in quoted.items())


def picked(group: type[Group], keywords: Mapping[str, Any]) -> Group:
    """The dataclass `group`, from those of a function's `keywords` that are its fields."""
    names = {field.name for field in fields(group)}  # type: ignore[arg-type]
    return group(**{name: value for name, value in keywords.items() if name in names})


def require_int(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """In each check, `name` is a keyword, or else a phrase that starts the message."""
    if not isinstance(value, Integral) or int(value) < low or (high and int(value) > high):
        allowed = f"from {low:,} to {high:,}" if high else f"of at least {low:,}"
        raise _refusal(name, f"a whole number {allowed}", value)
    return int(value)


def require_number(name: str, value: Any, low: float, below: float | None = None) -> float:
    if not isinstance(value, Real) or not low <= float(value) or (below and float(value) >= below):
        allowed = f"at least {low:g}" + (f" and below {below:g}" if below else "")
        raise _refusal(name, f"a number, {allowed}", value)
    return float(value)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise _refusal(name, f"one of {', '.join(choices)}", value)


def require_ints(
    name: str, values: Any, low: int = 1, high: int | None = None, each: str = ""
) -> list[int]:
    """One or more whole numbers, which may be written like `1e6`, sorted and without repeats."""
    listed = [int(v) if isinstance(v, float) and v.is_integer() else v for v in as_list(values)]
    if not listed:
        raise UsageError(f"{option(name)} is empty; give at least one.")
    return sorted(
        {require_int(each or f"Each of {option(name)}", value, low, high) for value in listed}
    )


def require_switches(keywords: Mapping[str, Any]) -> None:
    """A setting from a config file or the environment is often a string, and "false" is true."""
    for name, value in keywords.items():
        if name in _SWITCHES and value not in (True, False, None):
            raise _refusal(name, "True or False", value)


def as_list(value: Any) -> list:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _refusal(name: str, allowed: str, value: object) -> UsageError:
    subject = option(name) if name.isidentifier() else name
    return UsageError(f"{subject} must be {allowed}; got {value!r}.")
