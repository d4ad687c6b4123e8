"""CompressionBpeTrainer against BpeTrainer."""

import random

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.trainers import BpeTrainer

import hf_compress_bpe as hcb
from hf_compress_bpe.tokenizer.anatomy import unreachable
from hf_compress_bpe.tokenizer.splits import ALPHABET, GPT2, Split, regex_pre_tokenizer
from tests.support.corpora import random_documents
from tests.support.reference import model_of

pytestmark = pytest.mark.filterwarnings("ignore:The vocabulary has")

PIPELINES = {
    "gpt2": (GPT2.pre_tokenizer(), None),
    "gpt4": (Split("gpt4", "left").pre_tokenizer(), None),
    "prefix space": (pre_tokenizers.ByteLevel(), normalizers.NFC()),
    "regex": (regex_pre_tokenizer(r"\s?\w+|\W"), None),
    "metaspace": (pre_tokenizers.Metaspace(), normalizers.NFKC()),
    "whitespace": (pre_tokenizers.Whitespace(), normalizers.Lowercase()),
}


def untrained(name):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.normalizer = PIPELINES[name]
    return tokenizer


def assert_same_as_bpe_trainer(name, texts, **options):
    ours, theirs = untrained(name), untrained(name)
    trainer = hcb.CompressionBpeTrainer(objective="frequency", show_progress=False, **options)
    trainer.train_from_iterator(ours, texts)
    theirs.train_from_iterator(texts, BpeTrainer(show_progress=False, **options))
    assert ours.to_str() == theirs.to_str()


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.slow
def test_frequency_equals_bpe_trainer_on_random_text(name):
    for seed in range(30):
        rng = random.Random(seed)
        options = {
            "vocab_size": rng.randint(270, 400),
            "min_frequency": rng.choice([0, 0, 3]),
            "special_tokens": rng.choice([[], ["<s>", "</s>"]]),
            "initial_alphabet": rng.choice([[], ALPHABET, ["zebra"]]),
            **rng.choice([{}, {"max_token_length": rng.randint(1, 7)}]),
        }
        assert_same_as_bpe_trainer(name, random_documents(seed), **options)


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.slow
def test_frequency_equals_bpe_trainer_on_real_text(name, real_text):
    assert_same_as_bpe_trainer(name, real_text, vocab_size=4000, special_tokens=["<|pad|>"])


@pytest.mark.parametrize("split", ["gpt2", "gpt4"])
def test_classic_train_equals_bpe_trainer(split, real_text):
    result = hcb.train(real_text, 5000, objective="frequency", split=split, show_progress=False)
    theirs = untrained(split)
    options = {"initial_alphabet": ALPHABET, "max_token_length": 257, "show_progress": False}
    trainer = BpeTrainer(vocab_size=5000, special_tokens=["<|endoftext|>", "<|pad|>"], **options)
    theirs.train_from_iterator(real_text, trainer)
    assert model_of(result.tokenizer) == model_of(theirs)


@pytest.mark.parametrize("split", ["gpt2", "gpt4"])
def test_by_default_it_gives_what_train_gives_under_the_same_split(split, real_text):
    own, specials = untrained(split), ["<|endoftext|>", "<|pad|>"]
    options = {"vocab_size": 3000, "show_progress": False}
    hcb.CompressionBpeTrainer(special_tokens=specials, **options).train_from_iterator(
        own, real_text
    )
    assert model_of(own) == model_of(hcb.train(real_text, split=split, **options).tokenizer)


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.slow
def test_every_token_needs_only_the_merges_unless_the_pipeline_has_whole_words(name, real_text):
    """vocab.json and merges.txt cannot hold `ignore_merges`, and GPT-2's class drops it."""
    tokenizer = untrained(name)
    trainer = hcb.CompressionBpeTrainer(vocab_size=2000, show_progress=False)
    trainer.train_from_iterator(tokenizer, real_text)
    assert (tokenizer.get_vocab_size(), tokenizer.model.ignore_merges) == (2000, name == "gpt4")
    assert bool(unreachable(tokenizer, list(tokenizer.get_vocab()))) == (name == "gpt4")
    tokenizer.model.ignore_merges = True
    trainer.train_from_iterator(tokenizer, real_text)
    assert len(model_of(tokenizer)[1]) < sum(len(token) > 1 for token in tokenizer.get_vocab())


@pytest.mark.parametrize("name", ["gpt2", "prefix space", "regex"])
def test_a_byte_level_pipeline_gets_all_bytes(name):
    tokenizer = untrained(name)
    tokenizer.decoder = decoders.ByteLevel()
    hcb.CompressionBpeTrainer(vocab_size=300).train_from_iterator(tokenizer, ["a cat", "a hat"])
    assert tokenizer.decode(tokenizer.encode(" 世界").ids) == " 世界"


def test_a_preset_with_superwords_is_refused():
    with pytest.raises(hcb.UsageError, match="'compact' needs a split of its own"):
        hcb.CompressionBpeTrainer(preset="compact")


def test_files_are_read_by_line_as_bpe_trainer_does(tmp_path, real_text):
    file = tmp_path / "text.txt"
    file.write_bytes("\r\n\n".join(real_text[:8]).encode())
    ours, theirs = untrained("gpt4"), untrained("gpt4")
    hcb.CompressionBpeTrainer(vocab_size=900, objective="frequency").train(ours, [str(file)])
    theirs.train([str(file)], BpeTrainer(vocab_size=900, show_progress=False))
    assert model_of(ours) == model_of(theirs)


def test_the_pipeline_and_added_tokens_are_kept(real_text):
    tokenizer = Tokenizer(models.BPE(unk_token="[UNK]", fuse_unk=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_tokens([AddedToken("<br>", lstrip=True)])
    trainer = hcb.CompressionBpeTrainer(vocab_size=500, special_tokens=["[UNK]"])
    trainer.train_from_iterator(tokenizer, [real_text[:10], real_text[10:20]])
    assert sorted(tokenizer.get_vocab().values()) == list(range(500))
    assert tokenizer.encode("a語語 <br>").ids[-2:] == [0, 1]
    assert tokenizer.decode(tokenizer.encode("def main").ids) == "def main"


@pytest.mark.parametrize(
    "option",
    [{"limit_alphabet": 9}, {"continuing_subword_prefix": "##"}, {"end_of_word_suffix": "</w>"}],
)
def test_unsupported_options_are_refused_by_name(option):
    with pytest.raises(hcb.UsageError, match=next(iter(option))):
        hcb.CompressionBpeTrainer(**option)


def test_other_models_and_bare_strings_are_refused():
    trainer = hcb.CompressionBpeTrainer()
    with pytest.raises(hcb.UsageError, match="BPE model"):
        trainer.train_from_iterator(Tokenizer(models.WordPiece()), ["a b"])
    with pytest.raises(hcb.UsageError):
        trainer.train_from_iterator(untrained("gpt2"), "not a path")
