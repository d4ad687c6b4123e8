"""Telling a passing fault of the Hub from a lasting one, and saying what to do about either."""

import json
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.progress import say

SECONDS_BEFORE_RETRIES = (1.0, 2.0, 4.0, 8.0)

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
# By name, because the client's HTTP library differs between its versions.
_NETWORK_ERRORS = {"ConnectionError", "ChunkedEncodingError", "Timeout", "TransportError"}

T = TypeVar("T")


def with_retries(action: Callable[[], T], *, failure: str, secret: str) -> T:
    """Run `action`, again after a passing fault. A lasting one is a UsageError without `secret`."""
    waits = iter(SECONDS_BEFORE_RETRIES)
    while True:
        try:
            return action()
        except UsageError:
            raise
        except Exception as error:
            wait = next(waits, None) if _is_passing(error) else None
            if wait is None:
                # Not chained: the client's error holds the request, and so the token.
                raise UsageError(f"{failure}: {_explain(error).replace(secret, '***')}") from None
            say(f"The Hub is not answering ({_summary(error)}). Trying again in {wait:g} s.")
            time.sleep(wait)


def status_of(error: BaseException) -> int | None:
    responses = (getattr(cause, "response", None) for cause in _causes(error))
    return next((response.status_code for response in responses if response is not None), None)


def _is_passing(error: Exception) -> bool:
    if (status := status_of(error)) is not None:
        return status in _PASSING_STATUSES
    # The client parses some replies before it looks at their status, a gateway's error page too.
    return isinstance(error, json.JSONDecodeError) or any(
        kind.__name__ in _NETWORK_ERRORS for cause in _causes(error) for kind in type(cause).mro()
    )


def _explain(error: Exception) -> str:
    status = status_of(error)
    advice = {
        401: "the Hub did not accept the token (401). Run `hf auth login`, or give a valid token "
        f"in HF_TOKEN or as {option('token')}; both take precedence over the login.",
        403: "the token may not write there (403). Check the owner's name and use a token with "
        "write access, or propose the change to an existing repository with "
        f"{option('create_pr', True)}.",
    }
    if status in advice:
        said = getattr(error, "server_message", None)
        return advice[status] + (f" The Hub said: {said}" if said else "")
    if _is_passing(error):
        explanation = f"the Hub kept failing ({_summary(error)}). Check the connection and retry."
    else:
        explanation = f"{' '.join(str(error).split())} ({type(error).__name__})"
    if "xet" in str(error).lower():
        explanation += " Setting HF_HUB_DISABLE_XET=1 sends large files another way."
    return explanation


def _summary(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return "a reply that is not JSON"
    status = status_of(error)
    return f"HTTP {status}" if status else type(error).__name__


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
