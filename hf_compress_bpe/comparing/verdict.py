"""The rows of `measure` as a few sentences: who wins, whether it is real, and what is risky."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import option
from hf_compress_bpe.report.tables import grouped
from hf_compress_bpe.scores.stats import ADVICE_MARGIN, Row

RISKY_MISMATCH = 0.01
_MOST_LISTED = 4
NOTABLY_LARGER = 1.1


class Contest(NamedTuple):
    """On one data set, by one figure."""

    winner: Row
    second: Row
    # The share of their cost that the winner saves: against the second, and the baseline.
    savings: dict[str, float]
    # None if the text gives no interval.
    is_real: bool | None


def verdict(rows: Sequence[Row]) -> list[str]:
    by_data = list(grouped(rows, "data").values())
    if len(by_data[0]) == 1:
        return [*_alone(rows), *_all_clear(rows)]
    lengths = [contest for each in by_data if (contest := _contest(each, "bytes_per_token"))]
    sentences = [
        " ".join([*_outcomes(lengths, "takes the fewest tokens", "fewer"), *_edges(lengths)])
    ]
    if "kneser_ney_fit" in rows[0]:
        sentences.append(" ".join(_held_out(by_data, lengths)))
    return [*filter(None, sentences), *_all_clear(rows)]


def risks(rows: Sequence[Row]) -> list[str]:
    return [*_losses(rows), *_mismatches(rows)]


def leaders(rows: Sequence[Row], figure: str) -> set[int]:
    """The positions of each data set's best row, and of those that cannot be told from it."""
    ranked = {
        data
        for (data,), each in grouped(rows, "data").items()
        if _contest(each, figure) and (figure == "bytes_per_token" or _is_fitted_enough(each))
    }
    gaps = {
        at: row[f"{figure}_gap"]
        for at, row in enumerate(rows)
        if row["data"] in ranked and row["ranked"]
    }
    return {at for at, gap in gaps.items() if gap is None or _is_level(gap)}


def lost(row: Row) -> str:
    percent = 100 * row["reconstruction_error"]
    if row["lossless"]:
        return "0"
    return f"{percent:.1f}%" if percent >= 1 else f"{percent:.2g}%"


def _is_level(gap: Row) -> bool:
    return gap["value"] == 0 or (gap["low"] is not None and gap["low"] <= 0 <= gap["high"])


def _is_fitted_enough(rows: Sequence[Row]) -> bool:
    return all(row["kneser_ney_fit"]["enough"] for row in rows)


def _contest(rows: Sequence[Row], figure: str) -> Contest | None:
    key = f"{figure}_gap"
    behind = [
        row for row in rows if row["ranked"] and row.get(key) and row[key]["value"] is not None
    ]
    if not behind:
        return None
    winner = next(row for row in rows if row[key] is None)
    second = min(behind, key=lambda row: abs(row[key]["value"]))
    gap = second[key]

    def cost(row: Row) -> float:
        return row["tokens"] if figure == "bytes_per_token" else row["kneser_ney_interval"]["value"]

    others = [second, behind[0]] if behind[0] is rows[0] else [second]
    savings = {row["tokenizer"]: 1 - cost(winner) / cost(row) for row in others}
    is_real = False if _is_level(gap) else None if gap["low"] is None else True
    return Contest(winner, second, savings, is_real)


def _outcomes(contests: Sequence[Contest], wins: str, better: str) -> Iterator[str]:
    ahead = [each for each in contests if each.is_real is not False]
    for name in dict.fromkeys(each.winner["tokenizer"] for each in ahead):
        leads = [_lead(each, better) for each in ahead if each.winner["tokenizer"] == name]
        yield f"{name} {wins} on {listed(leads)}."
    if unsure := [each.winner["data"] for each in ahead if each.is_real is None]:
        yield f"There is too little text to tell whether that is real on {listed(unsure)}."
        yield from ["Elsewhere it is."] if len(unsure) < len(ahead) else []
    elif ahead:
        yield "These leads are real." if ahead[1:] else "That lead is real."
    if level := [each for each in contests if each.is_real is False]:
        pairs = [_tie(each, better) for each in level]
        figure = "tokens" if better == "fewer" else "held-out bits per byte"
        yield f"By {figure}, there is no real difference between {listed(pairs)}."


def _lead(contest: Contest, better: str) -> str:
    savings = [f"{_percent(share)} {better} than {name}" for name, share in contest.savings.items()]
    return f"{contest.winner['data']} ({', '.join(savings)})"


def _tie(contest: Contest, better: str) -> str:
    winner, (second, *others) = contest.winner["tokenizer"], contest.savings.items()
    remarks = [f"{_percent(second[1])} apart"]
    remarks += [f"{winner} has {_percent(share)} {better} than {name}" for name, share in others]
    return f"{winner} and {second[0]} on {contest.winner['data']} ({'; '.join(remarks)})"


def _edges(contests: Sequence[Contest]) -> Iterator[str]:
    """What may explain a win, besides a better choice of tokens."""
    edges = {}
    for winner, second, _, is_real in contests:
        name = winner["tokenizer"]
        if is_real is False:
            continue
        if not winner.get("lossless", True):
            edges[name] = f"But {name} loses text, which can save tokens."
        elif "lossless" in winner and winner["vocab_size"] > NOTABLY_LARGER * second["vocab_size"]:
            edges.setdefault(name, f"{name} has a larger vocabulary than {second['tokenizer']}.")
    yield from edges.values()


def _held_out(by_data: Sequence[Sequence[Row]], lengths: Sequence[Contest]) -> Iterator[str]:
    fitted = [each for each in by_data if _is_fitted_enough(each)]
    contests = [contest for each in fitted if (contest := _contest(each, "kneser_ney"))]
    yield from _outcomes(contests, "has the lowest held-out bits per byte", "lower")
    shortest = {each.winner["data"]: each.winner for each in lengths if each.is_real}
    if any(
        e.is_real and shortest.get(e.winner["data"], e.winner) is not e.winner for e in contests
    ):
        yield (
            "The two rankings differ because longer tokens are rarer, and so harder to learn from "
            "the same text. Tokens are what you pay for; bits hint at how well a model learns."
        )
    if short := [each for each in by_data if not _is_fitted_enough(each)]:
        fits = [row["kneser_ney_fit"] for each in short for row in each if row["tokens"]]
        needed = max(
            (fit["bytes"] * fit["needed_tokens"] / fit["tokens"] for fit in fits if fit["tokens"]),
            default=0,
        )
        yield (
            f"The sample is too small to rank by held-out bits per byte on "
            f"{listed([each[0]['data'] for each in short])}: a model fitted on so little favours "
            "short, frequent tokens, and can contradict bytes per token. Give "
            f"{option('fit_data')} about {human_bytes(ADVICE_MARGIN * needed)} of similar text."
        )


def _alone(rows: Sequence[Row]) -> Iterator[str]:
    figures = [f"{r['bytes_per_token']:.2f} on {r['data']}" for r in rows if r["bytes_per_token"]]
    if figures:
        yield f"In bytes per token, {rows[0]['tokenizer']} gives {listed(figures)}."


def _all_clear(rows: Sequence[Row]) -> Iterator[str]:
    if "lossless" not in rows[0]:
        yield (
            "Dropping text also saves tokens. To check for that, and for unstable prompts, add "
            f"{option('metrics', 'reconstruction_error')}."
        )
    elif not risks(rows):
        is_tried = any(row["prompt_cuts"] for row in rows)
        prompts = f", and under {RISKY_MISMATCH:.0%} of prompts mismatch" if is_tried else ""
        yield f"No text is lost{prompts}."


def _losses(rows: Sequence[Row]) -> Iterator[str]:
    lossy = grouped((row for row in rows if not row.get("lossless", True)), "tokenizer")
    for (name,), each in lossy.items():
        shares = ", ".join(f"{lost(row)} of {row['data']}" for row in each)
        unranked = [row["data"] for row in each if not row["ranked"]]
        left_out = f" It is not ranked on {listed(unranked)}." if unranked else ""
        yield f"{name} loses text ({shares}), which can flatter its other figures.{left_out}"


def _mismatches(rows: Sequence[Row]) -> Iterator[str]:
    risky = (row for row in rows if (row.get("prompt_mismatch_rate") or 0) >= RISKY_MISMATCH)
    worst = [
        max(each, key=lambda row: row["prompt_mismatch_rate"])
        for each in grouped(risky, "tokenizer").values()
    ]
    worst.sort(key=lambda row: -row["prompt_mismatch_rate"])
    rates = [f"{r['prompt_mismatch_rate']:.0%} with {r['tokenizer']} on {r['data']}" for r in worst]
    if rates:
        yield (
            "Prompts that stop before a space or a newline can end inside a token: "
            f"{listed(rates)}. Evaluation and fine-tuning then cut them wrongly. An audit tells "
            "the two apart, and shows where prompts can safely end."
        )


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.01 else f"{share:.2%}"


def listed(items: Sequence[str]) -> str:
    if items[_MOST_LISTED + 1 :]:
        items = [*items[:_MOST_LISTED], f"{len(items) - _MOST_LISTED} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
