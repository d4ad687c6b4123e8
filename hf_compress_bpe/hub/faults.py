"""Telling a passing fault of the Hub from a lasting one, and saying what to do about either."""

import json
import time
from collections.abc import Callable
from typing import TypeVar

from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.hub_replies import causes, hub_said, rate_limit, seconds_to_reset, status_of
from hf_compress_bpe.progress import say

SECONDS_BEFORE_RETRIES = (1.0, 2.0, 4.0, 8.0)
LONGEST_RATE_LIMIT_WAIT = 10  # seconds

_PASSING_STATUSES = (408, 500, 502, 503, 504)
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
            wait += seconds_to_reset(error) or 0
            say(f"The request to the Hub failed ({_summary(error)}). Trying again in {wait:g} s.")
            time.sleep(wait)


def _is_passing(error: Exception) -> bool:
    if (reset := seconds_to_reset(error)) is not None:
        return reset <= LONGEST_RATE_LIMIT_WAIT
    if (status := status_of(error)) == 429:
        # The Hub explains its quotas, which last for hours. A bare refusal is a gateway's.
        return not hub_said(error)
    if status is not None:
        return status in _PASSING_STATUSES
    # The client parses some replies before it looks at their status, a gateway's error page too.
    return isinstance(error, json.JSONDecodeError) or any(
        kind.__name__ in _NETWORK_ERRORS for cause in causes(error) for kind in type(cause).mro()
    )


def _explain(error: Exception) -> str:
    if limit := rate_limit(error):
        return limit
    status = status_of(error)
    advice = {
        401: "the Hub did not accept the token (401). Run `hf auth login`, or give a valid token "
        f"in HF_TOKEN or as {option('token')}; both take precedence over the login.",
        402: "the account's plan does not cover this (402). Change the plan, or push to another "
        "account.",
        403: "the token may not write there (403). Check the owner's name and use a token with "
        "write access, or propose the change to an existing repository with "
        f"{option('create_pr', True)}. Only its author and the repository's writers can add to "
        "a pull request.",
    }
    if status in advice:
        return advice[status] + hub_said(error)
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
