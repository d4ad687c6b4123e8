"""What the Hub said when it refused a request, for all that read from it or write to it."""

import re
from collections.abc import Iterator
from typing import Any

from hf_compress_bpe.display import printable

# As in `RateLimit: "api";r=0;t=55`. With requests remaining, it is about some other quota.
_USED_UP = re.compile(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)")


def status_of(error: BaseException) -> int | None:
    response = _attribute(error, "response")
    return None if response is None else response.status_code


def seconds_to_reset(error: BaseException) -> int | None:
    if status_of(error) != 429:
        return None
    headers = _attribute(error, "response").headers
    used_up = _USED_UP.search(headers.get("RateLimit", ""))
    seconds = used_up[1] if used_up else headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else None


def hub_said(error: BaseException) -> str:
    """A sentence to append to ours, or nothing."""
    said = " ".join((_attribute(error, "server_message") or "").split())
    return f" The Hub said: {printable(said)}" if said else ""


def rate_limit(error: BaseException) -> str | None:
    """The explanation, if that is why the request failed."""
    # `datasets` raises "not found" from None in its place.
    while status_of(error) is None and error.__context__:
        error = error.__context__
    if status_of(error) != 429:
        return None
    reset = seconds_to_reset(error)
    when = "Try again later." if reset is None else f"It resets in {reset:,} seconds."
    return f"a rate limit was reached (429). {when}{hub_said(error)}"


def _attribute(error: BaseException, name: str) -> Any:
    """Of the error or of its nearest cause that has it, since the client wraps some errors."""
    values = (getattr(cause, name, None) for cause in causes(error))
    return next((value for value in values if value is not None), None)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
