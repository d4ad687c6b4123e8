"""Telling users what to change: the errors, and the options' names."""

import re
import shlex
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from hf_compress_bpe.display import printable

# A flag that is repeated to give a list is named for one item.
_REPEATED = {"special_tokens", "added_tokens", "weights", "domains", "languages"}
# Not a context variable, since threads that read and count must see it too.
_on_command_line = False
# As in `RateLimit: "api";r=0;t=55`. With requests remaining, it is about some other quota.
_USED_UP = re.compile(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)")


class UsageError(ValueError):
    """Bad input or settings. The message names the cause and the fix, and is shown as it is."""


class TokenizerWarning(UserWarning):
    """The job finished, but not quite as asked."""


def warn(message: str, depth: int = 0) -> None:
    """It points to the user's line, if the caller is `depth` calls below a command's own steps."""
    warnings.warn(printable(message, keep="\n"), TokenizerWarning, stacklevel=5 + depth)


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
    """Several, ready to be pasted into a command or a call. A list or dict repeats its flag."""
    if not _on_command_line:
        return ", ".join(f"{name}={value!r}" for name, value in values.items())
    flags = []
    for name, value in values.items():
        if isinstance(value, Mapping):
            value = [f"{key}={number:.9g}" for key, number in value.items()]
        flags += [option(name, shlex.quote(v) if isinstance(v, str) else v) for v in as_list(value)]
    return " ".join(flags)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """For choices that only a run knows. `name` is a keyword, or the message's first words."""
    if not isinstance(value, str) or value not in choices:
        subject = option(name) if name.isidentifier() else name
        raise UsageError(f"{subject} must be one of {', '.join(choices)}; got {value!r}.")


def as_list(value: Any) -> list:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def status_of(error: BaseException) -> int | None:
    """The classes of the Hub client's errors differ between its versions."""
    return getattr(getattr(error, "response", None), "status_code", None)


def rate_limit(error: Any) -> str | None:
    """The explanation, if the Hub's limit is the cause. Its clients report a missing file."""
    while error is not None and status_of(error) != 429:
        error = error.__cause__ or error.__context__
    if error is None:
        return None
    reset = _USED_UP.search(error.response.headers.get("RateLimit", ""))
    when = f"It resets in {reset[1]} seconds." if reset else "Try again later."
    said = printable(getattr(error, "server_message", None) or "")
    return f"a rate limit was reached (429). {when} {said}".strip()
