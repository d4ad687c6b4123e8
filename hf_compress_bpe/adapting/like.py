"""`train(like=...)`: a new vocabulary inside an existing tokenizer's pipeline."""

from typing import Any

from tokenizers import Tokenizer

from hf_compress_bpe.adapting.base import fault_once_saved, load_base
from hf_compress_bpe.adapting.base_split import further_split, splitter_with
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.memory import Resources, release_free_memory
from hf_compress_bpe.tokenizer.anatomy import (
    Anatomy,
    SpelledMerge,
    refuse_new_tokens_among_timestamps,
)
from hf_compress_bpe.tokenizer.splits import ALPHABET
from hf_compress_bpe.training.blueprint import Blueprint
from hf_compress_bpe.training.options import SpecialTokenOptions
from hf_compress_bpe.training.special_tokens import further_specials


def blueprint_like(tokenizer: Any, given: SpecialTokenOptions, resources: Resources) -> Blueprint:
    """Added tokens and fallback bytes take the first ids, in the order that the base has them."""
    base = load_base(tokenizer, "imitated", resources, kept_tokens=0)
    base.warn_of_lost_options()
    bpe, config = base.anatomy, base.config
    del base
    refuse_new_tokens_among_timestamps(bpe)
    adds_bos = bpe.tokenizer.encode("").tokens[:1] == [config.get("bos_token")]
    specials = further_specials(given, config, bpe.added, adds_bos=adds_bos)
    further, config = specials.tokens, specials.config
    structural = sorted(bpe.structural, key=bpe.vocab.__getitem__)
    first_tokens = list(dict.fromkeys([*structural, *further]))
    alphabet = ALPHABET if bpe.byte_level else {bpe.space} & bpe.vocab.keys()
    markers, splitter = [*bpe.added, *further], splitter_with(bpe, further_split(bpe))
    # The old vocabulary would take memory from training, which needs only the pipeline.
    bpe = Anatomy(bpe.rebuild({token: index for index, token in enumerate(structural)}, []))
    release_free_memory()

    def assemble(vocab: dict[str, int], merges: list[SpelledMerge]) -> Tokenizer:
        built = bpe.rebuild(vocab, merges)
        specials.add_to(built)
        if fault := fault_once_saved(built, config):
            raise UsageError(
                f"The new tokenizer cannot be used: {fault}. Check that every special token in "
                "the base's tokenizer_config.json is in its vocabulary."
            )
        return built

    whole = bool(bpe.model.get("ignore_merges"))
    return Blueprint(
        splitter, markers, first_tokens, alphabet, assemble, config, bpe.bytes_of, whole_words=whole
    )
