"""Choosing the largest model and run that fit the minutes and the text."""

import math
import time
from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from hf_compress_bpe.display import human_bytes
from hf_compress_bpe.errors import UsageError, option, options
from hf_compress_bpe.trials.entrants import Entrant
from hf_compress_bpe.trials.options import TrialOptions
from hf_compress_bpe.trials.runs import Machine, Run
from hf_compress_bpe.trials.sizes import LEAST_STEPS, SIZES, Size
from hf_compress_bpe.trials.text import Text

# A model is chosen only if it can read so many tokens for each parameter of its blocks.
TOKENS_PER_PARAMETER = 4
# For each token that a model reads. With this much text its windows do not overlap, and scoring
# takes about a tenth of the time.
_TRAINING_BYTES, _SCORED_BYTES = 16, 1
_TRAINING_SHARE = 0.85
_TIMED_STEPS, _TIMED_SECONDS = 2, 0.3


class Plan(NamedTuple):
    width: int
    # Those of the first tokenizer. The others get the same compute.
    steps: int
    # What the whole trial is expected to take, if it was timed.
    seconds: float | None = None
    limited_by_text: bool = False

    @property
    def size(self) -> Size:
        return SIZES[self.width]

    def outlook(self, minutes: float) -> str:
        if self.seconds is None:
            return f"The size is fixed by {option('steps')}, so it may take any time."
        amount = (
            f"{self.seconds / 60:.0f} minutes" if self.seconds > 90 else f"{self.seconds:.0f} s"
        )
        outlook = f"In all, that takes about {amount}."
        if self.seconds > 60 * minutes:
            return f"{outlook} No trial of these tokenizers is shorter."
        return outlook + (" A longer run needs more text." * self.limited_by_text)

    def advice(self, seeds: int) -> str:
        """For a trial that cannot tell."""
        same_size = options({"width": self.width, "steps": self.steps, "seeds": max(2 * seeds, 3)})
        longer = option("minutes" if self.seconds else "steps")
        return (
            f"For more seeds, pass {same_size}; the runs in an output folder are kept. For longer "
            f"runs, give it more {'text' if self.limited_by_text else longer}."
        )

    def runs(self, entrants: Sequence[Entrant], seed: int) -> list[Run]:
        steps = (max(round(self.steps * each), 1) for each in _relative_steps(self.size, entrants))
        return [Run(each, self.size, next(steps), seed) for each in entrants]

    def half_run(self, entrants: Sequence[Entrant]) -> Run:
        """It shows what twice the compute gains."""
        return Run(entrants[0], self.size, max(self.steps // 2, 1), 0)

    def all_runs(self, entrants: Sequence[Entrant], seeds: int) -> list[Run]:
        runs = [run for seed in range(seeds) for run in self.runs(entrants, seed)]
        runs += [self.half_run(entrants)] if entrants[1:] else []
        return list({run.key: run for run in runs}.values())

    def part_of(self, text: Text, entrants: Sequence[Entrant]) -> Text:
        steps = [run.steps * self.size.step_tokens for run in self.runs(entrants, 0)]
        return text.cut_to(_TRAINING_BYTES * max(steps), _SCORED_BYTES * min(steps))


def _relative_steps(size: Size, entrants: Sequence[Entrant]) -> list[float]:
    return [size.step_flops(entrants[0].rows) / size.step_flops(each.rows) for each in entrants]


def plan_for(
    entrants: Sequence[Entrant], text_bytes: int, machine: Machine, asked: TrialOptions
) -> Plan:
    """The entrants need only a sample of the text."""
    sizes = [SIZES[asked.width]] if asked.width else list(SIZES.values())
    deadline = time.monotonic() + 60 * asked.minutes
    plan, flops_per_second = None, math.inf
    for size in sizes:
        most = _steps_in_text(size, entrants, text_bytes)
        least = TOKENS_PER_PARAMETER * size.block_parameters // size.step_tokens
        # The smallest vocabulary gets the most steps, and so decides how much text is needed.
        fewest = math.ceil(LEAST_STEPS / max(_relative_steps(size, entrants)))
        if plan is None:
            _require_text(asked.steps or fewest, most, text_bytes)
        elif not least <= (asked.steps or most) <= most:
            break
        if asked.steps:
            plan = Plan(size.width, asked.steps)
            continue
        # A larger model uses the machine better, but one that is far too large is not even timed.
        seconds, flops = max(deadline - time.monotonic(), 0), size.step_flops(entrants[0].rows)
        if plan and least * flops > 4 * flops_per_second * seconds:
            break
        step_seconds = _step_seconds(size, entrants, machine, asked.seeds) / _TRAINING_SHARE
        fitting = int(max(deadline - time.monotonic(), 0) / step_seconds)
        if plan and fitting < least:
            break
        steps = max(_two_digits(min(fitting, most)), fewest)
        plan = Plan(size.width, steps, steps * step_seconds, most < fitting)
        flops_per_second = flops / step_seconds
    assert plan, "the first size always gives one"
    return plan


def _steps_in_text(size: Size, entrants: Sequence[Entrant], text_bytes: int) -> int:
    """No model reads more tokens than the text has, or it could learn the text by heart."""
    each = zip(entrants, _relative_steps(size, entrants), strict=True)
    step_bytes = max(entrant.training.bytes_per_id * share for entrant, share in each)
    return int(text_bytes / step_bytes / size.step_tokens)


def _require_text(steps: int, most: int, text_bytes: int) -> None:
    if steps > most:
        fewer = f", or {option('steps', most)}" if most >= LEAST_STEPS else ""
        raise UsageError(
            f"The trial needs about {human_bytes(text_bytes * steps / max(most, 1))} of text, "
            f"and there is {human_bytes(text_bytes)} without copies and the held-out part. Pass "
            f"more text{fewer}."
        )


def _step_seconds(size: Size, entrants: Sequence[Entrant], machine: Machine, seeds: int) -> float:
    """What each step of the first tokenizer adds to the whole trial, with the machine as busy."""

    def timed(run: Run) -> float:
        fitting = run.start(machine.device)
        run.advance(fitting)  # The first step sets things up.
        started, steps = time.perf_counter(), 0
        while steps < _TIMED_STEPS or time.perf_counter() - started < _TIMED_SECONDS:
            run.advance(fitting)
            steps += 1
        return (time.perf_counter() - started) / steps * run.steps / plan.steps

    plan = Plan(size.width, 1_000_000)
    runs = plan.all_runs(entrants, seeds)
    workers, whole = machine.workers(runs), len(runs) - bool(entrants[1:])
    tried = islice(cycle(plan.runs(entrants, 0)), max(workers, len(entrants)))
    with machine.pool(workers) as pool:
        seconds = list(pool.map(timed, tried))
    turns = max(math.ceil(whole / workers), math.ceil(len(runs) / workers) - 0.5)
    return turns * (sum(seconds) / len(seconds) if turns > 1 else max(seconds))


def _two_digits(number: int) -> int:
    unit = 10 ** max(len(str(number)) - 2, 0)
    return number // unit * unit
