"""Telling a passing fault of the Hub from a lasting one, and saying what to do about either."""

import json
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from hf_compress_bpe.display import printable
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.progress import say

SECONDS_BEFORE_RETRIES = (1.0, 2.0, 4.0, 8.0)
LONGEST_RATE_LIMIT_WAIT = 10  # seconds

_PASSING_STATUSES = (408, 500, 502, 503, 504)
# By name, because the client's HTTP library differs between its versions.
_NETWORK_ERRORS = {"ConnectionError", "ChunkedEncodingError", "Timeout", "TransportError"}
# As in `RateLimit: "api";r=0;t=55`. With requests remaining, it is about some other quota.
_USED_UP = re.compile(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)")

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
            wait += _seconds_to_reset(error) or 0
            say(f"The request to the Hub failed ({_summary(error)}). Trying again in {wait:g} s.")
            time.sleep(wait)


def status_of(error: BaseException) -> int | None:
    response = _attribute(error, "response")
    return None if response is None else response.status_code


def _seconds_to_reset(error: Exception) -> int | None:
    if status_of(error) != 429:
        return None
    headers = _attribute(error, "response").headers
    used_up = _USED_UP.search(headers.get("RateLimit", ""))
    seconds = used_up[1] if used_up else headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else None


def _is_passing(error: Exception) -> bool:
    if (reset := _seconds_to_reset(error)) is not None:
        return reset <= LONGEST_RATE_LIMIT_WAIT
    if (status := status_of(error)) == 429:
        # The Hub explains its quotas, which last for hours. A bare refusal is a gateway's.
        return not _attribute(error, "server_message")
    if status is not None:
        return status in _PASSING_STATUSES
    # The client parses some replies before it looks at their status, a gateway's error page too.
    return isinstance(error, json.JSONDecodeError) or any(
        kind.__name__ in _NETWORK_ERRORS for cause in _causes(error) for kind in type(cause).mro()
    )


def _explain(error: Exception) -> str:
    status, reset = status_of(error), _seconds_to_reset(error)
    advice = {
        401: "the Hub did not accept the token (401). Run `hf auth login`, or give a valid token "
        f"in HF_TOKEN or as {option('token')}; both take precedence over the login.",
        402: "the account's plan does not cover this (402). Change the plan, or push to another "
        "account.",
        403: "the token may not write there (403). Check the owner's name and use a token with "
        "write access, or propose the change to an existing repository with "
        f"{option('create_pr', True)}. Only its author and the repository's writers can add to "
        "a pull request.",
        429: "a rate limit was reached (429). "
        + ("Try again later." if reset is None else f"It resets in {reset:,} seconds."),
    }
    if status in advice:
        said = " ".join((_attribute(error, "server_message") or "").split())
        return advice[status] + (f" The Hub said: {printable(said)}" if said else "")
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


def _attribute(error: BaseException, name: str) -> Any:
    """Of the error or of its nearest cause that has it, since the client wraps some errors."""
    values = (getattr(cause, name, None) for cause in _causes(error))
    return next((value for value in values if value is not None), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
