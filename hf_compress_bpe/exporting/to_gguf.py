"""A GGUF vocabulary, under whichever of llama.cpp's fixed splits gives the tokenizer's ids."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tokenizers import Regex, Tokenizer, pre_tokenizers

from hf_compress_bpe.errors import import_extra, option
from hf_compress_bpe.exporting.probes import (
    Obstacle,
    probe_texts,
    require_plain_pipeline,
    texts_beside,
    texts_holding,
)
from hf_compress_bpe.tokenizer.anatomy import Anatomy, steps, unreachable
from hf_compress_bpe.tokenizer.encoders import ids_of
from hf_compress_bpe.tokenizer.folder import CONFIG_FILE, token_in_role
from hf_compress_bpe.tokenizer.loading import LoadedTokenizer
from hf_compress_bpe.tokenizer.saving import atomic_file, explaining_write_errors
from hf_compress_bpe.tokenizer.special_tokens import CONTROL_SPELLINGS, end_tokens
from hf_compress_bpe.tokenizer.splits import CHAR_OF_BYTE, GPT2, NONE, Split

FORMAT_VERSION = 1
_WHOLE_WORDS_TRIED = 200
_SCREENING_STEP = 17


class _Runtime(NamedTuple):
    """What llama.cpp does under one value of `tokenizer.ggml.pre`."""

    name: str
    # Each divides the pieces that the one before it left.
    patterns: tuple[str, ...]
    ignore_merges: bool = False
    # The oldest build known to have the name, if it is a new one. Those without it refuse the file.
    needs: str | None = None


_MARKS_SINGLE = Split("gpt4-marks", "single").pattern.replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
_RUNTIMES = (
    _Runtime("llama-bpe", (Split("gpt4", "left").pattern,), ignore_merges=True),
    _Runtime("dbrx", (Split("gpt4", "left").pattern,)),
    _Runtime("qwen2", (Split("gpt4", "single").pattern,)),
    _Runtime("qwen35", (_MARKS_SINGLE,)),
    _Runtime("gpt-2", (GPT2.pattern,)),
    _Runtime("smollm", (r"\p{N}", GPT2.pattern)),
    _Runtime("superbpe", (r"\p{N}+", r"[0-9]{3}(?=(?:[0-9]{3})*(?![0-9]))")),
    _Runtime(
        "k2-horizon",
        (Split("gpt4-joiners", "left").pattern,),
        needs="commit f5e6915c2 of 2026-11-23, as in llama-cpp-python 0.3.38",
    ),
)
# No split of ours groups these as `superbpe` does, and real text hardly has them.
_ODD_NUMBERS = "numbers of over 33 digits, and those that mix 0-9 with other digits"
# SmolLM2 lacks some of these: control characters, and bytes that no assigned character has.
_RARE_BYTES = {*range(0x09), *range(0x0E, 0x20), 0x7F, 0xC0, 0xC1, 0xF1, 0xF2, *range(0xF5, 0x100)}
_UNSPELLED = "text with a control or unassigned character that the vocabulary cannot spell"
# The letters, marks and digits that Unicode 16 added. To llama.cpp they are symbols.
_NEW_LETTER = re.compile(
    "[\u0897\u1c89\u1c8a\ua7cb-\ua7cd\ua7da-\ua7dc\U000105c0-\U000105f3\U00010d40-\U00010d85"
    "\U00010ec2-\U00010ec4\U00010efc\U00011380-\U000113e2\U000116d0-\U000116e3"
    "\U00011bc0-\U00011bf9\U00011f5a\U00013460-\U000143fa\U00016100-\U00016139"
    "\U00016d40-\U00016d79\U00018cff\U0001ccf0-\U0001ccf9\U0001e5d0-\U0001e5fa]"
)

# The converter guesses at special tokens by a model's architecture and, for Llama, by the size of
# its vocabulary. So Llama's guesses are skipped, and our keys are written after any others.
_CONVERTER = (
    "python -c \"import runpy, sys; sys.path.insert(1, 'gguf-py'); "
    "from conversion.llama import LlamaModel, TextModel as T; "
    "LlamaModel.set_vocab = T._set_vocab_gpt2; T.get_vocab_base_pre = lambda *_: '{name}'; "
    "prepare = T.prepare_metadata; "
    "T.prepare_metadata = lambda m, vocab_only: (prepare(m, vocab_only), w := m.gguf_writer, "
    "{calls}); "
    "runpy.run_path('convert_hf_to_gguf.py', run_name='__main__')\" MODEL_DIR --outfile model.gguf"
)


def write_gguf(bpe: Anatomy, config: Mapping[str, Any], path: Path) -> dict[str, Any]:
    gguf = import_extra("gguf", "The GGUF export")
    runtime, calls = fitting_runtime(bpe), writer_calls(bpe, config)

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
        for method, *arguments in calls:
            getattr(writer, method)(*arguments)
        if template := config.get("chat_template"):
            writer.add_chat_template(template)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
    exceptions = [_ODD_NUMBERS] * (runtime.name == "superbpe") + [_UNSPELLED] * bool(_missing(bpe))
    spelled = (f"w.{method}({', '.join(map(repr, rest))})" for method, *rest in calls)
    ends = end_tokens(bpe.vocab, token_in_role(config, "eos"))
    return {
        "format_version": FORMAT_VERSION,
        "split": runtime.name,
        "needs": runtime.needs,
        "vocab_size": bpe.size,
        "end_tokens": sorted(ends, key=bpe.vocab.__getitem__),
        "exceptions": ", and on ".join(exceptions) or None,
        "converter_command": _CONVERTER.format(name=runtime.name, calls=", ".join(spelled)),
    }


def config_with_roles(loaded: LoadedTokenizer) -> dict[str, Any]:
    """A transformers class can supply an end token that no file names, as GPT-2's does."""
    if token_in_role(loaded.config, "eos") or not loaded.home:
        return loaded.config
    from transformers import AutoTokenizer

    location, revision = loaded.home
    try:
        auto = AutoTokenizer.from_pretrained(location, revision=revision, trust_remote_code=False)
    except Exception:  # custom code, or a bare tokenizer.json: the files are all there is
        return loaded.config
    return {**auto.special_tokens_map, **loaded.config}


def writer_calls(bpe: Anatomy, config: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """The methods of `GGUFWriter`, with arguments, that leave llama.cpp nothing to guess.

    Raises Obstacle if GGUF cannot say what the special tokens do.
    """
    named = {role: token_in_role(config, role) for role in ("bos", "eos", "pad", "unk")}
    roles = {
        role: bpe.vocab[token] for role, token in named.items() if token in bpe.vocab and token
    }
    adds_bos, adds_eos = _added_around(bpe, roles)
    # llama.cpp takes id 11 for a start or end token that the file does not name.
    if "eos" not in roles:
        raise Obstacle(
            "it names no end token that is in its vocabulary, so llama.cpp would end generation "
            f"at the token with id 11. Give a folder whose {CONFIG_FILE} names one as eos_token, "
            f"or train with the default {option('eos_token')}"
        )
    ends = end_tokens(bpe.vocab, named["eos"])
    for token in (named["eos"], "</s>"):
        if token in bpe.vocab and token not in ends:
            raise Obstacle(
                f"beside its other special tokens, llama.cpp takes {token!r} for text, as a "
                "model that it knows does. Give that token another name"
            )
    roles.setdefault("bos", roles["eos"])
    return [
        *((f"add_{role}_token_id", index) for role, index in roles.items()),
        ("add_add_bos_token", adds_bos),
        ("add_add_eos_token", adds_eos),
        # Or decoding drops the space in "a != b". Older `gguf` packages have no method for it.
        ("add_bool", "tokenizer.ggml.clean_spaces", False),
    ]


def _missing(bpe: Anatomy) -> set[int]:
    return {byte for byte, char in enumerate(CHAR_OF_BYTE) if char not in bpe.vocab}


def _check_pipeline(bpe: Anatomy) -> None:
    require_plain_pipeline(bpe, "llama.cpp")
    if not bpe.merges:
        raise Obstacle("it has no merges, and llama.cpp needs at least one")
    if missing := _missing(bpe) - _RARE_BYTES:
        raise Obstacle(f"{len(missing)} of the bytes that ordinary text holds have no token")
    special = {token["content"] for token in bpe.document["added_tokens"] if token["special"]}
    if taken := sorted(CONTROL_SPELLINGS.intersection(bpe.vocab) - special):
        raise Obstacle(
            f"it has {', '.join(map(repr, taken))} as ordinary text, and llama.cpp makes such a "
            "token a control token, which can end generation. Mark it as special if it is one, "
            "or else train again with this version, which never learns these"
        )


def _added_around(bpe: Anatomy, roles: Mapping[str, int]) -> tuple[bool, bool]:
    """Whether the post-processor adds the start token, and whether the end token."""
    [plain] = ids_of(bpe.tokenizer, ["a"])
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
    ours = cache(lambda round: list(ids_of(bpe.tokenizer, rounds[round])))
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
            pairs = zip(some, ours(round), ids_of(imitation, some), strict=True)
            if differing := [text for text, ids, theirs in pairs if ids != theirs]:
                misfits.append((len(differing) / len(some), runtime.name, differing))
                break
        else:
            _check_letters(runtime, tokens)
            return runtime
    _, name, differing = min(misfits, key=lambda misfit: misfit[0])
    examples = ", ".join(repr(text[:40]) for text in list(dict.fromkeys(differing))[:3])
    raise Obstacle(
        f"none of its splits fits. The closest, {name}, differs on text such as {examples}. "
        "The default split fits, and keeps combining marks on their letters: train without "
        f"{option('split')}, {option('split_regex')} and {option('digits')}, as in "
        f"{option('preset', 'standard')}. Superwords fit with {option('digits', 'right')} and "
        f"{option('superword_span', 'sentence')}, as in {option('preset', 'compact')}"
    )


def _check_letters(runtime: _Runtime, tokens: Sequence[bytes]) -> None:
    """The imitation cannot show this, since it classes characters as `tokenizers` does."""
    new = _NEW_LETTER.search(b" ".join(tokens).decode(errors="ignore"))
    if new and any(r"\p{L}" in pattern for pattern in runtime.patterns):
        raise Obstacle(
            f"it has tokens for letters such as U+{ord(new[0]):04X}, which are too new for "
            f"llama.cpp to find words by. {option('preset', 'compact')} does not depend on that"
        )


def _has_odd_number(text: str) -> bool:
    if text.isascii():
        return bool(re.search(r"[0-9]{34}", text))
    return any(
        text[at : at + 1].isnumeric()
        for number in re.finditer(r"[0-9]+", text)
        for at in (number.start() - 1, number.end())
    )
