"""`encode`: read, encode, frame and write, with a checkpoint every few seconds."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_128

from hf_compress_bpe.corpus.log import log_record
from hf_compress_bpe.corpus.named import one_source
from hf_compress_bpe.corpus.source import Source, refuse_inputs_among
from hf_compress_bpe.errors import UsageError, option, warn
from hf_compress_bpe.options import takes
from hf_compress_bpe.progress import Advance, progress, say
from hf_compress_bpe.scores.stats import BATCH_BYTES, id_type
from hf_compress_bpe.token_files import folder as files
from hf_compress_bpe.token_files.formats import FORMATS
from hf_compress_bpe.token_files.options import EncodeOptions
from hf_compress_bpe.token_files.sections import Section, ids_of_sections, sections_of
from hf_compress_bpe.token_files.shards import PartWriter, Shard
from hf_compress_bpe.token_files.tokenizer import Prepared, prepared
from hf_compress_bpe.tokenizer.encoders import Encoded
from hf_compress_bpe.tokenizer.saving import (
    check_output_file,
    explaining_write_errors,
    how_to_replace,
    output_path,
    working_on,
)
from hf_compress_bpe.version import __version__

SECONDS_BETWEEN_CHECKPOINTS = 5.0
_BATCH_SECTIONS, _BATCHES_AHEAD = 100_000, 4
_NOTABLE_UNKNOWN = 0.001


@takes(EncodeOptions)
def encode(options: EncodeOptions) -> dict[str, Any]:
    """Write the ids of `data`, in its order, to files for pretraining, and return their manifest.

    To continue an interrupted run, repeat the call.
    """
    folder, source = output_path(options.output), one_source(options.data, options)
    check_output_file(folder / files.MANIFEST_FILE, overwrite=True)
    refuse_inputs_among(files.results_in(folder), [source])
    tokenizer = prepared(options)
    with working_on(folder / files.MANIFEST_FILE):
        try:
            manifest = _completed(options, tokenizer, source, folder)
        except BaseException:
            if not files.can_go_on(folder):
                files.clear_stage(folder)
            elif options.show_progress:
                say("The work so far is kept. To continue it, repeat the command.")
            raise
    tokens = sum(part["tokens"] for part in manifest["parts"].values())
    if (unknown := manifest["unknown_tokens"]) >= _NOTABLE_UNKNOWN * tokens:
        warn(
            f"{unknown / tokens:.1%} of the ids are the unknown token, so that much of the text is "
            "lost. `audit` lists the characters that the tokenizer lacks.",
            depth=-1,
        )
    for token, count in manifest["special_text"].items():
        times = "once" if count == 1 else f"{count:,} times"
        warn(
            f"The text holds {token} {times}, which was encoded as plain text. If it is meant as "
            f"the token, pass {option('parse_special', True)}.",
            depth=-1,
        )
    return manifest


class _OtherRun(UsageError):
    """The folder holds the work of another tokenizer, text or setting."""


def _completed(
    options: EncodeOptions, tokenizer: Prepared, source: Source, folder: Path
) -> dict[str, Any]:
    """A requeued job repeats `overwrite` too. So that goes on if it can, and else starts again."""
    with explaining_write_errors(folder):
        earlier = files.earlier_run(folder, overwrite=options.overwrite)
    if not options.overwrite:
        return _Run(options, tokenizer, source, folder).completed(earlier)
    # A stream could not be read once more, should it turn out to be other text.
    if earlier and len(source.files) == len(source.inputs):
        with suppress(_OtherRun):
            return _Run(options, tokenizer, source, folder).completed(earlier)
    with explaining_write_errors(folder):
        files.new_stage(folder)
    return _Run(options, tokenizer, source, folder).completed(None)


class _Text:
    """What has been read so far. How it was batched makes no difference."""

    def __init__(self, watched: Iterable[str], advance: Advance) -> None:
        self._watched, self._advance = list(watched), advance
        self._sections, self._content, self._shape = 0, xxh3_128(), xxh3_128()
        self.bytes = np.zeros(len(files.PARTS), np.int64)
        self.special = Counter[str]()

    def batches(self, sections: Iterator[Section]) -> Iterator[list[Section]]:
        while True:
            batch, size = [], 0
            for section in islice(sections, _BATCH_SECTIONS):
                batch.append(section)
                if (size := size + len(section.text)) >= BATCH_BYTES:
                    break
            if not batch:
                return
            self._add(batch)
            yield batch
            self._advance(size)

    def identity(self) -> dict[str, Any]:
        digest = xxh3_128(self._content.digest() + self._shape.digest())
        return {"sections": self._sections, "xxh3_128": digest.hexdigest()}

    def _add(self, batch: list[Section]) -> None:
        texts, held, _, lasts, _ = zip(*batch, strict=True)
        shape = np.column_stack([list(map(len, texts)), lasts]).astype("<i8")
        self._sections += len(batch)
        self._content.update(content := b"".join(texts))
        self._shape.update(shape.tobytes())
        self.bytes += np.bincount(held, shape[:, 0], len(self.bytes)).astype(np.int64)
        self.special += Counter({token: content.count(token.encode()) for token in self._watched})


class _Run:
    def __init__(
        self, options: EncodeOptions, tokenizer: Prepared, source: Source, folder: Path
    ) -> None:
        self._options, self._tokenizer, self._source = options, tokenizer, source
        self._folder, self._replaces, self._unknown = folder, options.overwrite, 0
        self._format, self._dtype = FORMATS[options.format], id_type(tokenizer.encoder.vocab_size)
        limit = int(options.shard_tokens or self._format.usual_tokens)
        names = files.PARTS if options.holdout else files.PARTS[:1]
        self._parts = [PartWriter(folder, name, self._format, self._dtype, limit) for name in names]

    def completed(self, earlier: dict[str, Any] | None) -> dict[str, Any]:
        options, tokenizer, source = self._options, self._tokenizer, self._source
        sections = sections_of(source, tokenizer.encoder, options.holdout)
        with progress("Encoding", source.size_hint, "B", show=options.show_progress) as advance:
            text = _Text([] if options.parse_special else tokenizer.end_spellings, advance)
            if earlier:
                self._catch_up(earlier, text, sections)
                if "parts" in earlier:
                    return earlier
            self._encode(text, sections)
        self._refuse_empty_part()
        self._save_checkpoint(text)
        with explaining_write_errors(self._folder):
            files.publish(self._folder, manifest := self._manifest(text))
        return manifest

    def _encode(self, text: _Text, sections: Iterator[Section]) -> None:
        """While one batch is encoded, earlier ones are written and later ones are read."""
        encoder, threads = self._tokenizer.encoder, self._options.threads
        waiting: deque[tuple[list[Section], Future[Encoded]]] = deque()
        saved_at = time.monotonic()
        beside = ThreadPoolExecutor(1)
        try:
            for batch in text.batches(sections):
                waiting.append((batch, beside.submit(ids_of_sections, batch, encoder, threads)))
                is_due = time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS
                while len(waiting) > (0 if is_due or threads == 1 else _BATCHES_AHEAD):
                    self._write(*waiting.popleft())
                if is_due:
                    self._save_checkpoint(text)
                    saved_at = time.monotonic()
            for batch, encoding in waiting:
                self._write(batch, encoding)
        finally:
            beside.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for it.

    def _catch_up(
        self, earlier: Mapping[str, Any], text: _Text, sections: Iterator[Section]
    ) -> None:
        """The text that it encoded is read again, which shows that it is still the same."""
        is_finished, now = "parts" in earlier, self._header(text)
        what = f"{self._folder} holds {'the token files' if is_finished else 'an unfinished run'}"
        if earlier["tokenizer"]["sha256"] != now["tokenizer"]["sha256"]:
            raise _OtherRun(f"{what} of another tokenizer. {how_to_replace()}")
        for name, value in now["settings"].items():
            if earlier["settings"][name] != value:
                before = f"{option(name)} {earlier['settings'][name]}"
                raise _OtherRun(f"{what} with {before}, and not {value}. {how_to_replace()}")
        if self._options.show_progress:
            say(f"{what} of this tokenizer. Checking that the text is the same.")
        # One more section shows that the text of a finished run has grown.
        for _ in text.batches(islice(sections, earlier["text"]["sections"] + is_finished)):
            pass
        if text.identity() != earlier["text"]:
            raise _OtherRun(f"{what} of other text. {how_to_replace()}")
        for part in () if is_finished else self._parts:
            part.shards = [Shard(**shard) for shard in earlier["shards"][part.name]]
            for path in part.damaged_files():
                raise _OtherRun(f"{what} that has lost {path.name}. {how_to_replace()}")
        self._replaces |= bool(earlier.get("replaces"))
        self._unknown = earlier["unknown_tokens"]

    def _write(self, batch: list[Section], encoding: Future[Encoded]) -> None:
        tokenizer, parses, encoded = self._tokenizer, self._options.parse_special, encoding.result()
        if (unknown := tokenizer.encoder.unknown_id) is not None:
            self._unknown += int(np.count_nonzero(encoded.ids == unknown))
        held, firsts, lasts = map(np.array, list(zip(*batch, strict=True))[1:4])
        ids, lengths = tokenizer.framed(encoded, firsts, lasts, self._dtype)
        with explaining_write_errors(self._folder):
            for part, own in zip(self._parts, (~held, held), strict=False):
                own_ids = ids if own.all() else ids[np.repeat(own, lengths)]
                ends = np.cumsum(lengths[own])[lasts[own]]
                if parses and tokenizer.end:  # The text can then end documents of its own.
                    ends = np.flatnonzero(own_ids == tokenizer.end[-1]) + 1
                part.add(own_ids, ends)

    def _refuse_empty_part(self) -> None:
        if all(part.shards for part in self._parts):
            return
        files.clear_stage(self._folder)
        if not self._options.holdout:
            raise UsageError(f"{self._tokenizer.name} gives no token for this text.")
        raise UsageError(
            f"The text is too short for {option('holdout', self._options.holdout)} to divide it. "
            "Pass more text or another share, or encode the validation text to a folder of its own."
        )

    def _header(self, text: _Text) -> dict[str, Any]:
        """What a checkpoint and a manifest share."""
        options, tokenizer = self._options, self._tokenizer
        return {
            "format_version": files.FORMAT_VERSION,
            "package_version": __version__,
            "operation": "encode",
            "tokenizer": {
                "name": tokenizer.name,
                "sha256": tokenizer.sha256,
                "vocab_size": tokenizer.encoder.vocab_size,
            },
            "settings": {
                "format": options.format,
                "holdout": options.holdout,
                "shard_tokens": options.shard_tokens and int(options.shard_tokens),
                "bos_token": "".join(map(tokenizer.spellings.__getitem__, tokenizer.start)),
                "eos_token": "".join(map(tokenizer.spellings.__getitem__, tokenizer.end)),
                "parse_special": options.parse_special,
            },
            "text": text.identity(),
            "unknown_tokens": self._unknown,
        }

    def _save_checkpoint(self, text: _Text) -> None:
        with explaining_write_errors(self._folder):
            for part in self._parts:
                part.sync()
        shards = {part.name: list(map(vars, part.shards)) for part in self._parts}
        checkpoint = self._header(text) | {"replaces": self._replaces, "shards": shards}
        files.save_checkpoint(self._folder, checkpoint)

    def _manifest(self, text: _Text) -> dict[str, Any]:
        parts, apart = {}, self._format.reads_folders and self._options.holdout
        for at, part in enumerate(self._parts):
            shards = part.finish(f"{part.name}/" if apart else "", self._tokenizer.name)
            parts[part.name] = {
                "documents": sum(shard.ends for shard in part.shards),
                "bytes": int(text.bytes[at]),
                "tokens": sum(shard["tokens"] for shard in shards),
                "shards": shards,
            }
        return self._header(text) | {
            "dtype": self._dtype.name,
            "start_ids": self._tokenizer.start,
            "end_ids": self._tokenizer.end,
            "corpus": vars(self._source.stats) | log_record((None, self._source.log)),
            "special_text": dict(text.special),
            "parts": parts,
        }
