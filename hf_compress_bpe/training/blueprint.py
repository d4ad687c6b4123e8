"""Everything about a new tokenizer but its merges."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tokenizers import AddedToken, Tokenizer, decoders, models
from tokenizers.pre_tokenizers import PreTokenizer

from hf_compress_bpe.counting.splitters import Splitter, splitter_for
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError, option
from hf_compress_bpe.merging.sequences import Sequences
from hf_compress_bpe.tokenizer.anatomy import SpelledMerge
from hf_compress_bpe.tokenizer.bytelevel import ALPHABET
from hf_compress_bpe.tokenizer.splits import Split, regex_pre_tokenizer
from hf_compress_bpe.training.draft import Draft
from hf_compress_bpe.training.intake.tally import Counting
from hf_compress_bpe.training.settings import SpecialTokens, SplitSettings, TrainSettings
from hf_compress_bpe.training.symbols import symbols_in, to_sequences

if TYPE_CHECKING:
    from hf_compress_bpe.training.stages import Stage


class Start(NamedTuple):
    """The tokens that merging starts from, and the text in their ids."""

    tokens: list[str]
    words: Sequences
    validation: Sequences
    # Two of these ids never merge with each other.
    apart: frozenset[int] = frozenset()
    # Places beyond `vocab_size`, for tokens that a later stage removes.
    extra: int = 0


@dataclass
class Blueprint:
    splitter: Splitter
    # Boundaries in the text, of which no part is learned.
    markers: Sequence[str]
    # The first ids. The alphabet follows them: these characters and all that the text has.
    first_tokens: Sequence[str]
    alphabet: Collection[str]
    # From token to id, and the merges in order, to the finished tokenizer.
    assemble: Callable[[dict[str, int], list[SpelledMerge]], Tokenizer]
    # For tokenizer_config.json.
    config: Mapping[str, Any] = field(default_factory=dict)
    # What this kind of tokenizer needs after merging.
    own_stages: Sequence["Stage"] = ()

    @property
    def min_vocab_size(self) -> int:
        return len({*self.first_tokens, *self.alphabet})

    def counting(self, settings: TrainSettings) -> Counting:
        return Counting(self.splitter, self.markers, settings)

    def start(self, words: Words, validation: Words) -> Start:
        """From single symbols, in BpeTrainer's order."""
        byte_level, texts = self.splitter.byte_level, (words, validation)
        alphabet = set(self.alphabet)
        if not (byte_level and len(alphabet) >= 256):
            alphabet.update(*(symbols_in(each, byte_level=byte_level) for each in texts))
        tokens = list(dict.fromkeys([*self.first_tokens, *sorted(alphabet)]))
        spelled = partial(to_sequences, tokens=tokens, byte_level=byte_level)
        return Start(tokens, spelled(words), spelled(validation))

    def build(self, draft: Draft) -> Tokenizer:
        return self.assemble(draft.ids(), draft.vocabulary.spelled_merges())


def require_room(vocab_size: int, starting_size: int) -> None:
    if vocab_size < starting_size:
        raise UsageError(
            f"{option('vocab_size')} is {vocab_size}, but the alphabet and the special tokens "
            f"alone take {starting_size}. Ask for at least {starting_size}."
        )


def word_pre_tokenizer(splitting: SplitSettings) -> PreTokenizer:
    if splitting.split is None:
        return regex_pre_tokenizer(splitting.split_regex or "")
    return Split(splitting.split, splitting.digits).pre_tokenizer()


def byte_level_blueprint(splitting: SplitSettings, given: SpecialTokens) -> Blueprint:
    named = {
        "eos_token": given.eos_token,
        "bos_token": given.bos_token or given.eos_token,
        "pad_token": given.pad_token or given.eos_token,
    }
    roles = {role: token for role, token in named.items() if token}
    listed = given.special_tokens
    if isinstance(listed, str) or not isinstance(listed, Sequence):
        raise UsageError(f"special_tokens must be a list of strings; got {listed!r}.")
    specials = list(dict.fromkeys([*listed, *roles.values()]))
    for token in specials:
        _check_special(token)

    config: dict[str, Any] = dict(roles)
    if others := [token for token in specials if token not in roles.values()]:
        config["additional_special_tokens"] = others
    if given.chat_template is not None:
        _check_chat_template(given.chat_template)
        config["chat_template"] = given.chat_template

    words = word_pre_tokenizer(splitting)
    saved = splitting.loose_split.pre_tokenizer() if splitting.superwords else words
    splitter = splitter_for(_assemble(words, [], {}, []))
    assemble = partial(_assemble, saved, specials)
    return Blueprint(splitter, specials, specials, ALPHABET, assemble, config)


def _assemble(
    pre_tokenizer: PreTokenizer,
    specials: Sequence[str],
    vocab: dict[str, int],
    merges: list[SpelledMerge],
) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(vocab, merges))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(token, special=True) for token in specials])
    return tokenizer


def _check_special(token: Any) -> None:
    if not isinstance(token, str) or not token or any("\ud800" <= c <= "\udfff" for c in token):
        raise UsageError(f"A special token must be a non-empty string of text; got {token!r}.")
    if token in ALPHABET:
        raise UsageError(f"The special token {token!r} already stands for a byte. Lengthen it.")
    if decoders.ByteLevel().decode([token]) != token:
        raise UsageError(
            f"The special token {token!r} would be garbled by the byte-level decoder. "
            "Write it in ASCII."
        )


def _check_chat_template(template: str) -> None:
    import jinja2

    if not isinstance(template, str) or not ("{{" in template or "{%" in template):
        raise UsageError(
            f"{option('chat_template')} must give a Jinja template's text; got {template!r:.60}."
        )
    # `generation` is a block that transformers adds to the language.
    plain = template.replace("endgeneration", "endwith").replace(" generation ", " with ")
    try:
        jinja2.Environment(extensions=["jinja2.ext.loopcontrols"]).parse(plain)
    except jinja2.TemplateSyntaxError as error:
        raise UsageError(
            f"The chat template is not valid Jinja, at line {error.lineno}: {error.message}"
        ) from error
