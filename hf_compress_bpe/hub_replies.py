"""A rate limit of the Hub, which `datasets` and the Hub's client may report as a missing file."""

import re

from hf_compress_bpe.display import printable

# As in `RateLimit: "api";r=0;t=55`. With requests remaining, it is about some other quota.
_USED_UP = re.compile(r"\br\s*=\s*0\s*;\s*t\s*=\s*(\d+)")


def rate_limit(error: BaseException | None) -> str | None:
    """The explanation, if that is why a request failed."""
    while error is not None:
        response = getattr(error, "response", None)
        if response is not None and getattr(response, "status_code", None) == 429:
            reset = _USED_UP.search(response.headers.get("RateLimit", ""))
            when = f"It resets in {reset[1]} seconds." if reset else "Try again later."
            said = printable(getattr(error, "server_message", None) or "")
            return f"a rate limit was reached (429). {when} {said}".strip()
        error = error.__cause__ or error.__context__
    return None
