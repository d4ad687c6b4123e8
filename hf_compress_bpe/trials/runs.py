"""Training and scoring the models of a trial, side by side, and continuing after a stop."""

import io
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.progress import Advance, progress
from hf_compress_bpe.scores.stats import Row
from hf_compress_bpe.spelling.rows import share_rows
from hf_compress_bpe.studies.journal import Journal, key_of
from hf_compress_bpe.tokenizer.saving import atomic_file, explaining_write_errors
from hf_compress_bpe.trials.entrants import Entrant
from hf_compress_bpe.trials.fitting import Fitting
from hf_compress_bpe.trials.model import Model
from hf_compress_bpe.trials.sizes import Size
from hf_compress_bpe.trials.text import Stream

SECONDS_BETWEEN_SAVES = 60.0
_CURVE_POINTS, _MOST_UNITS = 30, 100
# The weights, their gradients, Adam's two moments, and as much again for shared spelling.
_BYTES_PER_PARAMETER = 32


class Run(NamedTuple):
    entrant: Entrant
    size: Size
    steps: int
    seed: int

    @property
    def key(self) -> str:
        return key_of(self.entrant.causes, self.size, self.steps, self.seed)

    def start(self, device: torch.device) -> Fitting:
        model = Model(self.size, self.entrant.rows, self.seed)
        if features := self.entrant.features:
            for rows in (model.embedding, model.output):
                share_rows([rows], features, is_new=True, random=model.random)
        return Fitting(model, self.size, self.steps, device)

    def advance(self, fitting: Fitting) -> None:
        step = len(fitting.losses)
        fitting.step(self.entrant.training.training_windows(self.size, self.seed, step))


class Machine(NamedTuple):
    device: torch.device
    threads: int
    max_memory: int

    def workers(self, runs: Sequence[Run]) -> int:
        """Small models share a processor badly, so each has its own core if there is memory."""
        if self.device.type != "cpu" or not runs:
            return 1
        largest = _BYTES_PER_PARAMETER * max(run.size.parameters(run.entrant.rows) for run in runs)
        return max(min(self.threads, len(runs), self.max_memory // 2 // largest), 1)

    @contextmanager
    def pool(self, workers: int) -> Iterator[ThreadPoolExecutor]:
        own_threads, pool = torch.get_num_threads(), ThreadPoolExecutor(workers)
        try:
            torch.set_num_threads(self.threads // workers)
            yield pool
        except torch.cuda.OutOfMemoryError as error:
            raise UsageError(
                f"{self.device} ran out of memory. Free some, or pass a smaller {option('width')}."
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(own_threads)


def finish_runs(runs: Sequence[Run], machine: Machine, journal: Journal, *, show: bool) -> None:
    """Enter the scores of each run that the journal lacks."""
    missing = {run.key: run for run in runs if run.key not in journal}
    stop, steps = threading.Event(), sum(run.steps for run in missing.values())
    paths = {run.key: _unfinished(journal, run) for run in runs}
    with (
        progress("Training", steps, " steps", show=show and bool(missing)) as advance,
        machine.pool(machine.workers(list(missing.values()))) as pool,
    ):

        def finish(key: str) -> tuple[str, Row]:
            fitting = _fit(missing[key], machine, paths[key], stop.is_set, advance)
            return key, _scores(missing[key], fitting)

        try:
            for finished in as_completed([pool.submit(finish, key) for key in missing]):
                key, scores = finished.result()
                journal[key] = scores
        finally:
            stop.set()
    for path in filter(None, paths.values()):
        path.unlink(missing_ok=True)


def _unfinished(journal: Journal, run: Run) -> Path | None:
    return journal.folder / f"unfinished-{run.key}.pt" if journal.folder else None


def _fit(
    run: Run, machine: Machine, path: Path | None, must_stop: Callable[[], bool], advance: Advance
) -> Fitting:
    fitting, saved = run.start(machine.device), time.monotonic()
    if path and path.exists():
        fitting.restore(torch.load(path, map_location="cpu", weights_only=True))
        advance(len(fitting.losses))
    while len(fitting.losses) < run.steps:
        run.advance(fitting)
        advance(1)
        is_stopping = must_stop()
        if path and (is_stopping or time.monotonic() - saved > SECONDS_BETWEEN_SAVES):
            # By way of memory, since torch reports a full disk as a fault of its own.
            torch.save(fitting.state(), state := io.BytesIO())
            with atomic_file(path) as temporary, explaining_write_errors(path):
                temporary.write_bytes(state.getbuffer())
            saved = time.monotonic()
        if is_stopping:
            raise CancelledError
    return fitting


def _scores(run: Run, fitting: Fitting) -> Row:
    def bits(stream: Stream) -> list[float]:
        nats = fitting.nats(stream.scored_windows(run.size))[: stream.bounds[-1]]
        return (np.add.reduceat(nats, stream.bounds[unit_starts(stream)]) / math.log(2)).tolist()

    parts = np.array_split(fitting.losses, min(_CURVE_POINTS, run.steps))
    scale = math.log(2) * run.entrant.training.bytes_per_id
    return {
        "bits": [bits(stream) for stream in run.entrant.held_out.values()],
        "curve": [[len(part), part.mean() / scale] for part in parts],
    }


def unit_starts(stream: Stream) -> np.ndarray:
    """The first block of each group of held-out blocks that is scored apart, for the intervals."""
    blocks = len(stream.bounds) - 1
    return np.arange(0, blocks, math.ceil(blocks / _MOST_UNITS))
