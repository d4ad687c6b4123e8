"""What the rows of `measure` come to: the cheapest tokenizer, each one's risks, and the leaders."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from operator import itemgetter

from hf_compress_bpe.comparing.bootstrap import competes
from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import option
from hf_compress_bpe.report.plots import LOSS_MARK
from hf_compress_bpe.report.tables import grouped
from hf_compress_bpe.scores.stats import ADVICE_MARGIN, Row

RISKY_MISMATCH = 0.01
# The total can hide that one data set takes this many times the tokens that it need.
_RISKY_LENGTH = 1.25
_MOST_LISTED = 4


def verdict(rows: Sequence[Row]) -> str:
    """One sentence."""
    overall = {row["tokenizer"]: row["overall"] for row in rows}
    ranked = [name for name, each in overall.items() if each["ranked"]]
    best, *others = sorted(ranked, key=lambda name: overall[name]["multiply_adds_per_byte"])
    if not overall[best]["tokens"]:
        return f"{best} gives no token for this text."
    if not others:
        alone = (
            ", and the others lose too much text to be ranked" if overall.keys() - {best} else ""
        )
        return f"{best} takes {overall[best]['bytes_per_token']:.2f} bytes per token{alone}."
    gaps = {name: overall[name]["work_gap"] for name in others}
    if level := [name for name in others if _is_level(gaps[name])]:
        return f"{listed([best, *level])} cost this model the least, and cannot be told apart."
    # The runner-up, and the baseline.
    compared = dict.fromkeys([others[0], *gaps.keys() & {rows[0]["tokenizer"]}])
    savings = [
        f"{percent(1 - 1 / (1 + gaps[name]['value']))} less than {name}" for name in compared
    ]
    shortest = min([best, *others], key=lambda name: overall[name]["tokens"])
    doubt = ""
    if gaps[others[0]]["low"] is None:
        doubt = ", but there is too little text to tell whether that is real"
    elif any(row.get("lossless") is False for row in rows if row["tokenizer"] == best):
        changing = {row["tokenizer"] for row in rows if not row["lossless"]}
        doubt = ", but it changes the text, which saves tokens"
        for name in [name for name in others if name not in changing][:1]:
            doubt += f"; of those that keep it, {name} costs the least"
    elif shortest != best:
        doubt = f", though {shortest}'s larger vocabulary gives fewer tokens"
    return f"{best} costs this model the least work: {listed(savings)}{doubt}."


def risks(rows: Sequence[Row], tokenizer: str) -> list[str]:
    """A few words for each, on the data set where it is worst."""
    own = [row for row in rows if row["tokenizer"] == tokenizer]
    found = damage(own)
    worst = max(own, key=lambda row: row["unknown_token_rate"] or 0)
    if "lossless" not in worst and (rate := worst["unknown_token_rate"]):
        found.append(f"{percent(rate)} unknown tokens on {worst['data']}")
    worst = max(own, key=lambda row: row.get("prompt_mismatch_rate") or 0)
    if (rate := worst.get("prompt_mismatch_rate") or 0) >= RISKY_MISMATCH:
        found.append(f"{rate:.0%} of prompts mismatch on {worst['data']}")
    fewest = {
        data: min((row for row in each if row["ranked"]), key=itemgetter("tokens"))
        for (data,), each in grouped(rows, "data").items()
    }
    times, data = max((r["tokens"] / (fewest[r["data"]]["tokens"] or 1), r["data"]) for r in own)
    if own[1:] and times >= _RISKY_LENGTH:
        found.append(f"{times:.1f}× the tokens of {fewest[data]['tokenizer']} on {data}")
    return found


def damage(rows: Sequence[Row]) -> list[str]:
    """What one tokenizer does to the text, at its worst."""
    found = []
    for verb, key in (("loses", "lost_share"), ("normalizes", "normalized_share")):
        if key in rows[0] and (worst := max(rows, key=itemgetter(key)))[key]:
            found.append(f"{verb} {percent(worst[key])} of {worst['data']}")
    return found


def explanations(rows: Sequence[Row]) -> Iterator[str]:
    """What the risks that were found mean."""
    if "lossless" not in rows[0]:
        yield (
            "Dropping text also saves tokens. To check for that, and for unstable prompts, add "
            f"{option('metrics', 'reconstruction_error')}."
        )
    elif not all(row["lossless"] for row in rows):
        unranked = list({row["tokenizer"]: 0 for row in rows if not row["overall"]["ranked"]})
        yield (
            f"{LOSS_MARK} does not give the text back, which flatters its figures. Normalizing "
            "changes case, accents or spacing; lost characters are dropped or unknown."
            + (f" For what is lost, {listed(unranked)} cannot be ranked." if unranked else "")
        )
    if any((row.get("prompt_mismatch_rate") or 0) >= RISKY_MISMATCH for row in rows):
        yield (
            "A prompt mismatches if, cut before a space or a newline, it ends inside a token. "
            "Evaluation and fine-tuning cut it wrongly. An audit shows where prompts can end."
        )


def leaders(rows: Sequence[Row], figure: str) -> set[int]:
    """The positions of each data set's best row, and of those that cannot be told from it."""
    found = set()
    for (data,), here in grouped(rows, "data").items():
        gaps = {
            row["tokenizer"]: row[f"{figure}_gap"] for row in here if competes(row, here, figure)
        }
        is_contest = any(gap and gap["value"] is not None for gap in gaps.values())
        if is_contest and (figure == "bytes_per_token" or _is_fitted_enough(here)):
            found |= {(data, name) for name, gap in gaps.items() if gap is None or _is_level(gap)}
    return {at for at, row in enumerate(rows) if (row["data"], row["tokenizer"]) in found}


def held_out_notes(rows: Sequence[Row]) -> Iterator[str]:
    """On the ranking by held-out bits per byte."""
    by_data = list(grouped(rows, "data").values())
    if "kneser_ney_fit" not in rows[0] or not by_data[0][1:]:
        return
    by_bits, by_length = leaders(rows, "kneser_ney"), leaders(rows, "bytes_per_token")
    if {rows[at]["data"] for at in by_bits} - {rows[at]["data"] for at in by_bits & by_length}:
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


def _is_level(gap: Row) -> bool:
    return gap["value"] == 0 or (gap["low"] is not None and gap["low"] <= 0 <= gap["high"])


def _is_fitted_enough(rows: Sequence[Row]) -> bool:
    return all(row["kneser_ney_fit"]["enough"] for row in rows)


def marked(name: str, rows: Sequence[Row]) -> str:
    return name if all(row.get("lossless", True) for row in rows) else name + LOSS_MARK


def percent(share: float) -> str:
    """With enough digits that only nothing shows as 0."""
    if share >= 0.01:
        return f"{share:.1%}"
    return f"{Decimal(f'{100 * share:.2g}'):f}%" if share else "0"


def listed(items: Sequence[str]) -> str:
    if items[_MOST_LISTED + 1 :]:
        items = [*items[:_MOST_LISTED], f"{len(items) - _MOST_LISTED} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
