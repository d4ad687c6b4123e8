"""The Unigram stage in plain Python, which tries every way to end each word."""

import math
from collections import Counter
from functools import cache

PARTS = 256
SHARES_DROPPED = [0, 0, 0.5, 0.5, 0.5, 0.5, 0.5, 1, 0, 0]


def cheapest(word, prices):
    """The price and the tokens. Of two at one price, that with the longer last token wins."""

    @cache
    def of_prefix(end):
        if not end:
            return 0, ()
        ways = [
            (of_prefix(start)[0] + prices[last], (*of_prefix(start)[1], last))
            for start in range(end)
            if (last := word[start:end]) in prices
        ]
        return min(ways, key=lambda way: way[0])

    return of_prefix(len(word))


def unigram(counts, merged, room, token_cost, unit=1):
    """The price of each byte, and of each of the `room` merged tokens that stay."""
    single, merged = [bytes([byte]) for byte in range(256)], list(merged)
    prices = dict.fromkeys(single + merged, 1)
    for share in SHARES_DROPPED:
        uses = Counter()
        for word, count in counts.items():
            for token in cheapest(word, prices)[1]:
                uses[token] += count
        total, worth = max(uses.total(), unit), {}
        for token in prices:
            bits = math.log2(total / max(uses[token], unit / 2)) + token_cost
            prices[token] = round(bits * PARTS)
        for token in sorted(merged, key=len):
            own = prices.pop(token)
            by_others = cheapest(token, prices)[0]
            prices[token] = min(own, by_others - 1)
            worth[token] = max(uses[token] - unit, 0) * (by_others - prices[token])
        least_first = sorted(merged, key=lambda token: (worth[token], -merged.index(token)))
        for token in least_first[: int(share * (len(merged) - room))]:
            merged.remove(token)
            del prices[token]
    return {token: prices[token] for token in single + merged}
