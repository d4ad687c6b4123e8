"""What the package raises and warns with when the user, not the code, has to change something."""

from collections.abc import Collection


class UsageError(ValueError):
    """Bad input or settings. The message names the cause and the fix, and is shown as it is."""


class TokenizerWarning(UserWarning):
    """The job finished, but not quite as asked."""


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def is_rust_panic(error: BaseException) -> bool:
    """`tokenizers` and tiktoken panic with a class that is neither importable nor an Exception."""
    return type(error).__name__ == "PanicException"
