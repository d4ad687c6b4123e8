"""Why the Hub refused a request, for all that read from it or write to it."""

import re
from typing import Any

from hf_compress_bpe.display import printable

# As in `RateLimit: "api";r=0;t=55`. With requests remaining, it is about some other quota.
_USED_UP = re.compile(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)")


def status_of(error: BaseException) -> int | None:
    """The classes of the client's errors differ between its versions."""
    return getattr(getattr(error, "response", None), "status_code", None)


def rate_limit(error: Any) -> str | None:
    """The explanation, if that is the cause. `datasets` and the client report a missing file."""
    while error is not None and status_of(error) != 429:
        error = error.__cause__ or error.__context__
    if error is None:
        return None
    reset = _USED_UP.search(error.response.headers.get("RateLimit", ""))
    when = f"It resets in {reset[1]} seconds." if reset else "Try again later."
    said = printable(getattr(error, "server_message", None) or "")
    return f"a rate limit was reached (429). {when} {said}".strip()
