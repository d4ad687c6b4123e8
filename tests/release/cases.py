"""Calls that the release answered. The tests repeat them, in a copy of the data folder."""

import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import hf_compress_bpe as hcb
from hf_compress_bpe import studies

DATA = Path(__file__).resolve().with_name("data")
TRAIN, HELD_OUT, OTHER = "text/train.jsonl", "text/held_out.jsonl", "text/other.jsonl"
LANGUAGES = {"en": "text/en.jsonl", "el": "text/el.jsonl"}
BYTE_LEVEL, SENTENCEPIECE = "bases/byte_level", "bases/sentencepiece"
METRICS = (
    "capacity_utilization",
    "compression_ratio",
    "conditional_entropy",
    "language_parity",
    "reconstruction_error",
    "unigram_entropy",
)
PROBING = {"vocab_size": 330, "candidates": 16, "validation_bytes": 8000}


def texts(path):
    return [json.loads(line)["text"] for line in Path(path).read_bytes().splitlines()]


def read_json(path):
    return json.loads(Path(path).read_bytes())


def expected(name):
    return read_json(DATA / "expected" / f"{name}.json")


def tokenizer_hash(folder):
    return hashlib.sha256(Path(folder, "tokenizer.json").read_bytes()).hexdigest()


def ids_hash(rows):
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def ids_of(folder, path=HELD_OUT):
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    return [each.ids for each in tokenizer.encode_batch(texts(path), add_special_tokens=False)]


class CountingObjective:
    """Stands for a compressor, but no library's version can change its answers."""

    def __init__(self):
        self.calls = 0

        def distinct_pairs(data):
            self.calls += 1
            ids = np.frombuffer(data, "<u2").astype(np.int64)
            return len(ids) + len(np.unique(ids[:-1] << 16 | ids[1:]))

        self.function = distinct_pairs


def train(output, data=TRAIN, vocab_size=600, **options):
    return hcb.train(data, vocab_size, output=output, show_progress=False, **options)


def extend(output, base=BYTE_LEVEL, data=OTHER, **options):
    return hcb.extend(base, data, 120, output=output, show_progress=False, **options)


def shrink(output, base=BYTE_LEVEL, vocab_size=340, **options):
    return hcb.shrink(base, HELD_OUT, vocab_size, output=output, show_progress=False, **options)


def with_the_trainer_class(output, *, byte_level):
    tokenizer = Tokenizer(models.BPE(unk_token=None if byte_level else "[UNK]"))
    options = {"vocab_size": 600, "special_tokens": ["[UNK]"], "show_progress": False}
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = hcb.CompressionBpeTrainer(initial_alphabet=alphabet, **options)
        trainer.train_from_iterator(tokenizer, texts(TRAIN))
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        trainer = hcb.CompressionBpeTrainer(max_token_length=7, min_frequency=2, **options)
        trainer.train(tokenizer, [TRAIN])
    Path(output).mkdir()
    tokenizer.save(f"{output}/tokenizer.json")


def from_word_counts(output):
    words = [word for text in texts(HELD_OUT) for word in text.split()]
    train(output, {word: words.count(word) for word in sorted(set(words))}, 400)


# Each writes a tokenizer.json into the folder that it is given.
TOKENIZERS = {
    "defaults": train,
    "classic BPE": partial(train, objective="frequency", split="gpt2", superwords=0),
    "words span": partial(train, superwords=0.3, superword_span="words"),
    "weights with damping": partial(
        train, data={"main": TRAIN, "other": OTHER}, weights={"other": 2.5}, damp=True
    ),
    "ids by frequency": partial(train, id_order="frequency"),
    "holdout and special tokens": partial(
        train, holdout=0.1, special_tokens=["<tool>"], pad_token="<pad>"
    ),
    "limits": partial(train, digits="right", token_cost=1.5, max_token_bytes=6, min_frequency=3),
    "gzip": partial(train, objective="gzip", **PROBING),
    "gzip exact": partial(train, objective="gzip", exact=True, split="none", **PROBING),
    "zstd": partial(train, objective="zstd", **PROBING),
    "like": partial(train, like=BYTE_LEVEL),
    "word counts": from_word_counts,
    "trainer class": partial(with_the_trainer_class, byte_level=True),
    "trainer class on characters": partial(with_the_trainer_class, byte_level=False),
    "extend": extend,
    "extend by code length": partial(extend, objective="code-length"),
    "extend on mostly ASCII": partial(extend, data=[TRAIN, OTHER]),
    "extend with keep_ascii": partial(extend, data=[TRAIN, OTHER], keep_ascii=True),
    "extend SentencePiece": partial(extend, base=SENTENCEPIECE),
    "extend the stored folder": partial(extend, base="trained"),
    "shrink": shrink,
    "shrink SentencePiece": partial(shrink, base=SENTENCEPIECE, vocab_size=450),
}
COMPRESSOR_OF = {"gzip": "zlib-ng", "gzip exact": "zlib", "zstd": "zstd"}

# The stored folders, and the calls that wrote them.
FOLDERS = {
    "trained": partial(train, eval_data=HELD_OUT),
    "extended": partial(extend, eval_data=LANGUAGES["el"]),
    "shrunk": partial(shrink, eval_data=LANGUAGES["en"]),
}


def size_study(vocab_sizes=(400, 600), **options):
    return studies.size(
        TRAIN, vocab_sizes=vocab_sizes, eval_data=HELD_OUT, show_progress=False, **options
    )


def scale_study(vocab_sizes=(400,), **options):
    return studies.scale(
        TRAIN,
        vocab_sizes=vocab_sizes,
        characters=[3000, 30_000],
        # Unigram and WordPiece differ from run to run.
        families=["ours", "bpe", "wordlevel"],
        domains={"other": OTHER},
        eval_bytes=8000,
        show_progress=False,
        **options,
    )


def pretrained_study(tokenizers=("trained",), **options):
    return studies.pretrained(
        list(tokenizers),
        data={"held out": HELD_OUT},
        languages=LANGUAGES,
        standard=False,
        show_progress=False,
        **options,
    )


# Each study as it was stored, and the argument that adds points to it.
STUDIES = {
    "size": (size_study, (400, 500, 600)),
    "scale": (scale_study, (400, 500)),
    "pretrained": (pretrained_study, ("trained", SENTENCEPIECE)),
}


def as_document(study):
    return {"rows": study.rows, "findings": study.findings}


def whole_study(name):
    study, more = STUDIES[name]
    return as_document(study(more))


def compute(name, *, tokenizer="trained", as_ids=False, **settings):
    read = partial(ids_of, tokenizer) if as_ids else texts
    data = read(HELD_OUT)
    if name == "language_parity":
        data = {language: read(path) for language, path in LANGUAGES.items()}
    settings |= {"vocab_size": 700} if as_ids else {"tokenizer": tokenizer}
    return hcb.load_metric(name, cache_dir="cache").compute(data=data, **settings)


def measure(tokenizers, data, **options):
    return hcb.measure(tokenizers, data, show_progress=False, **options)


SCORES = {
    **{name: partial(compute, name) for name in METRICS},
    "unigram_entropy of ids": partial(compute, "unigram_entropy", as_ids=True, alpha=2.5),
    "capacity_utilization of ids": partial(compute, "capacity_utilization", as_ids=True, alpha=3),
    "conditional_entropy of ids": partial(
        compute, "conditional_entropy", as_ids=True, orders=[1, 3]
    ),
    "language_parity of ids": partial(
        compute, "language_parity", as_ids=True, reference_language="el"
    ),
    "compression_ratio under lzma": partial(compute, "compression_ratio", compressors="lzma"),
    "reconstruction_error with loss": partial(
        compute, "reconstruction_error", tokenizer="bases/lossy"
    ),
    "measure": partial(
        measure, ["trained", SENTENCEPIECE, "bases/lossy"], {"held out": HELD_OUT, "other": OTHER}
    ),
    "measure languages": partial(
        measure, ["trained", BYTE_LEVEL], LANGUAGES, reference_language="en", metrics="basic"
    ),
    "measure with settings": partial(
        measure, "trained", HELD_OUT, metrics=["conditional_entropy"], alpha=3, orders=[2]
    ),
    **{f"study {name}": partial(whole_study, name) for name in STUDIES},
    "study size with a target": lambda: as_document(
        size_study((300, 1000), superwords=0, target_bytes_per_token=2.2, model_width=64)
    ),
}

# demo is missing because it reads the Python install; it prints train's record.
JSON_COMMANDS = {
    "count": f"count {TRAIN} --output out.parquet",
    "export": "export trained --output out.tiktoken",
    "extend": f"extend {BYTE_LEVEL} {OTHER} --new-tokens 20 --holdout 0.2 --output out",
    "measure": f"measure trained bases/lossy --data en={LANGUAGES['en']} "
    f"--data el={LANGUAGES['el']} --reference-language en",
    "show": "show trained Zoë",
    "show the vocabulary": "show trained --vocabulary",
    "shrink": f"shrink {BYTE_LEVEL} {TRAIN} --vocab-size 300 --holdout 0.1 --output out",
    # A file that is no tokenizer, and a size too small for Unigram, give entries in `failures`.
    "study pretrained": "study pretrained trained bases/lossy ranks.tiktoken.json --no-standard "
    f"--data held={HELD_OUT} --language en={LANGUAGES['en']} --language el={LANGUAGES['el']} "
    "--output out",
    "study scale": f"study scale {OTHER} --characters 8000 --vocab-sizes 257 "
    f"--domain en={LANGUAGES['en']} --output out",
    "study size": f"study size {TRAIN} --vocab-sizes 300,400 --output out",
    "train": f"train main={TRAIN} other={OTHER} --vocab-size 400 --holdout 0.1 --output out",
}
