"""A GGUF vocabulary, under whichever of llama.cpp's fixed splits gives the tokenizer's ids."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import Regex, Tokenizer, pre_tokenizers

from hf_compress_bpe.errors import import_extra, option
from hf_compress_bpe.tokenizer.anatomy import Anatomy, steps, unreachable
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET
from hf_compress_bpe.tokenizer.folder import token_in_role
from hf_compress_bpe.tokenizer.probes import Obstacle, probe_texts, texts_beside, texts_holding
from hf_compress_bpe.tokenizer.saving import atomic_file, explaining_write_errors
from hf_compress_bpe.tokenizer.splits import GPT2, NONE, Split

FORMAT_VERSION = 1
_TEXTS_PER_BATCH = 4096
_WHOLE_WORDS_TRIED = 200
_SCREENING_STEP = 17


class _Runtime(NamedTuple):
    """What llama.cpp does under one value of `tokenizer.ggml.pre`."""

    name: str
    # Each divides the pieces that the one before it left.
    patterns: tuple[str, ...]
    ignore_merges: bool = False


_MARKS_SINGLE = Split("gpt4-marks", "single").pattern.replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
_RUNTIMES = (
    _Runtime("llama-bpe", (Split("gpt4", "left").pattern,), ignore_merges=True),
    _Runtime("dbrx", (Split("gpt4", "left").pattern,)),
    _Runtime("qwen2", (Split("gpt4", "single").pattern,)),
    _Runtime("qwen35", (_MARKS_SINGLE,)),
    _Runtime("gpt-2", (GPT2.pattern,)),
    _Runtime("smollm", (r"\p{N}", GPT2.pattern)),
    _Runtime("superbpe", (r"\p{N}+", r"[0-9]{3}(?=(?:[0-9]{3})*(?![0-9]))")),
)
# No split of ours groups these as `superbpe` does, and real text hardly has them.
_ODD_NUMBERS = "numbers of over 33 digits, and those that mix 0-9 with other digits"

_CONVERTER = (
    "python -c \"import runpy, sys; sys.path.insert(1, 'gguf-py'); import conversion; "
    "conversion.TextModel.get_vocab_base_pre = "
    "lambda self, _: self.gguf_writer.add_add_bos_token({adds_bos}) or '{name}'; "
    "runpy.run_path('convert_hf_to_gguf.py', run_name='__main__')\" MODEL_DIR --outfile model.gguf"
)


def write_gguf(bpe: Anatomy, config: Mapping[str, Any], path: Path) -> dict[str, Any]:
    gguf = import_extra("gguf", "The GGUF export")
    runtime, roles = fitting_runtime(bpe), _roles(bpe, config)
    adds_bos, adds_eos = _added_around(bpe, roles)

    tokens = [f"[PAD{index}]" for index in range(bpe.size)]
    kinds = [gguf.TokenType.UNUSED] * bpe.size
    for token, index in bpe.vocab.items():
        if token:  # an empty one stays unused, which also decodes to nothing
            tokens[index], kinds[index] = token, gguf.TokenType.NORMAL
    for token in bpe.document["added_tokens"]:
        kinds[token["id"]] = gguf.TokenType["CONTROL" if token["special"] else "USER_DEFINED"]

    with atomic_file(path) as temporary, explaining_write_errors(path):
        writer = gguf.GGUFWriter(temporary, "llama")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(runtime.name)
        writer.add_token_list(tokens)
        writer.add_token_types(kinds)
        writer.add_token_merges([" ".join(merge) for merge in bpe.merges])
        for role, role_id in roles.items():
            if role_id is not None:
                getattr(writer, f"add_{role}_token_id")(role_id)
        writer.add_add_bos_token(adds_bos)
        writer.add_add_eos_token(adds_eos)
        if template := config.get("chat_template"):
            writer.add_chat_template(template)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
    return {
        "format_version": FORMAT_VERSION,
        "split": runtime.name,
        "vocab_size": bpe.size,
        "exceptions": _ODD_NUMBERS if runtime.name == "superbpe" else None,
        "converter_command": _CONVERTER.format(name=runtime.name, adds_bos=adds_bos),
    }


def _roles(bpe: Anatomy, config: Mapping[str, Any]) -> dict[str, int | None]:
    tokens = {role: token_in_role(config, role) for role in ("bos", "eos", "pad", "unk")}
    return {role: bpe.vocab.get(token) for role, token in tokens.items() if token}


def _check_pipeline(bpe: Anatomy) -> None:
    if not bpe.byte_level:
        raise Obstacle("it merges characters, and this export is for tokenizers that merge bytes")
    for step in steps(bpe.document["normalizer"]):
        raise Obstacle(f"it has a normalizer ({step['type']}), and llama.cpp applies none")
    if bpe.model.get("dropout"):
        raise Obstacle("it uses dropout, and llama.cpp does not")
    if not bpe.merges:
        raise Obstacle("it has no merges, and llama.cpp needs at least one")
    if missing := set(ALPHABET).difference(bpe.vocab):
        raise Obstacle(f"{len(missing)} of the 256 bytes have no token")
    for token in bpe.document["added_tokens"]:
        for flag in ("lstrip", "rstrip", "single_word"):
            if token[flag]:
                raise Obstacle(f"{token['content']!r} sets {flag}, which GGUF cannot store")


def _added_around(bpe: Anatomy, roles: Mapping[str, int | None]) -> tuple[bool, bool]:
    """Whether the post-processor adds the start token, and whether the end token."""
    plain = bpe.tokenizer.encode("a", add_special_tokens=False).ids
    for bos, eos in ((False, False), (True, False), (False, True), (True, True)):
        around = [*[roles.get("bos")] * bos, *plain, *[roles.get("eos")] * eos]
        if bpe.tokenizer.encode("a").ids == around:
            return bos, eos
    raise Obstacle("it puts tokens around each text that are not its start and end tokens")


def fitting_runtime(bpe: Anatomy) -> _Runtime:
    """Raises Obstacle if there is none."""
    _check_pipeline(bpe)
    ordinary = sorted(filter(bpe.is_ordinary, bpe.vocab))
    tokens = list(map(bpe.bytes_of, ordinary))
    # A token that no merge builds is used only where the split makes it a word.
    stranded = unreachable(bpe.tokenizer, ordinary)
    tried = map(bpe.bytes_of, stranded[:: len(stranded) // _WHOLE_WORDS_TRIED + 1])
    numbers = ["1234567890"[:length] for length in range(1, 11)]
    texts = [*texts_holding(tokens), *numbers, *texts_beside(tried), *probe_texts(tokens)]
    texts = [text for text in texts if not _has_odd_number(text)]
    # A few of the texts rule out most splits.
    rounds = [texts[::_SCREENING_STEP], texts]
    ours = cache(lambda round: _ids(bpe.tokenizer, rounds[round]))
    own = [step.get("pattern", {}).get("Regex") for step in steps(bpe.document["pre_tokenizer"])]
    whole_words = bool(bpe.model.get("ignore_merges"))
    imitation = Tokenizer.from_str(bpe.tokenizer.to_str())
    misfits = []
    # Agreement on probes is only evidence, so the very same split and rule go first.
    for runtime in sorted(
        _RUNTIMES, key=lambda each: (each.patterns[0] not in own, each.ignore_merges != whole_words)
    ):
        splits = [pre_tokenizers.Split(Regex(each), "isolated") for each in runtime.patterns]
        imitation.pre_tokenizer = pre_tokenizers.Sequence([*splits, NONE.pre_tokenizer()])
        imitation.model.ignore_merges = runtime.ignore_merges
        for round, some in enumerate(rounds):
            pairs = zip(some, ours(round), _ids(imitation, some), strict=True)
            if differing := [text for text, ids, theirs in pairs if ids != theirs]:
                misfits.append((len(differing) / len(some), runtime.name, differing))
                break
        else:
            return runtime
    _, name, differing = min(misfits, key=lambda misfit: misfit[0])
    examples = ", ".join(repr(text[:40]) for text in list(dict.fromkeys(differing))[:3])
    raise Obstacle(
        f"none of its splits fits. The closest, {name}, differs on text such as {examples}. "
        f"A pruned vocabulary fits with {option('split', 'gpt4')} and {option('digits', 'left')}, "
        f"as in {option('preset', 'standard')}. Superwords fit with {option('digits', 'right')} "
        f"and {option('superword_span', 'sentence')}, as in {option('preset', 'compact')}. With "
        f"{option('prune', 0)} and no superwords, {option('split', 'gpt2')} fits, and so does "
        f"{option('split', 'gpt4')} with left or single digits"
    )


def _has_odd_number(text: str) -> bool:
    if text.isascii():
        return bool(re.search(r"[0-9]{34}", text))
    return any(
        text[at : at + 1].isnumeric()
        for number in re.finditer(r"[0-9]+", text)
        for at in (number.start() - 1, number.end())
    )


def _ids(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    batches = (texts[at : at + _TEXTS_PER_BATCH] for at in range(0, len(texts), _TEXTS_PER_BATCH))
    return [
        encoding.ids
        for batch in batches
        for encoding in tokenizer.encode_batch_fast(batch, add_special_tokens=False)
    ]
