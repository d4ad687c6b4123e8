"""The slow, obvious version of each metric."""

import math
from collections import Counter, defaultdict


def ngram_counts(documents, order):
    counts = Counter()
    for ids in documents:
        counts.update(zip(*(ids[shift:] for shift in range(order)), strict=False))
    return counts


def conditional_entropy(documents, order):
    grams, contexts = ngram_counts(documents, order), Counter()
    for gram, count in grams.items():
        contexts[gram[:-1]] += count
    bits = sum(count * math.log2(contexts[gram[:-1]] / count) for gram, count in grams.items())
    return bits / grams.total() if grams else None


def kneser_ney_bits(documents, order, vocab_size):
    """Bits per token, with each fold scored by a model of the other."""
    if len(documents) < 20:
        documents = [
            half for ids in documents for half in (ids[: len(ids) // 2], ids[len(ids) // 2 :])
        ]
    folds = documents[0::2], documents[1::2]
    if not all(map(any, ([len(ids) for ids in fold] for fold in folds))):
        return None
    if max(map(len, documents)) < order:
        return None
    bits = [sum(fitted_bits(*each, order, vocab_size)) for each in (folds, folds[::-1])]
    return sum(bits) / sum(map(len, documents))


def fitted_bits(train, test, order, vocab_size):
    """The bits of each document of `test`."""
    plain, preceded = defaultdict(Counter), defaultdict(Counter)
    for length in range(1, order + 1):
        for gram, count in ngram_counts(train, length).items():
            plain[gram[:-1]][gram[-1]] = count
            if length > 1:
                preceded[gram[1:-1]][gram[-1]] += 1
    bits = [0.0] * len(test)
    for number, ids in enumerate(test):
        for at, token in enumerate(ids):
            longest, probability = min(at, order - 1), 1 / vocab_size
            for length in range(longest + 1):
                table = plain if length == longest else preceded
                if after := table[tuple(ids[at - length : at])]:
                    mass = max(after[token] - 0.75, 0) + 0.75 * len(after) * probability
                    probability = mass / after.total()
            bits[number] -= math.log2(probability)
    return bits


def edit_distance(source, target):
    above = list(range(len(target) + 1))
    for i, left in enumerate(source, 1):
        row = [i]
        for j, right in enumerate(target, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (left != right)))
        above = row
    return above[-1]


def prompt_mismatch_rate(texts, encode):
    outcomes = []
    for text in texts:
        for end in range(1, len(text)):
            if not text[end - 1].isspace() and text[end].isspace() and text[end:].strip():
                prompt = encode(text[:end])
                outcomes.append(prompt != encode(text)[: len(prompt)])
    return sum(outcomes) / len(outcomes)


def trained_tokenizer(texts, vocab_size=400, *, split=True):
    """A lossless byte-level BPE; without the split, tokens span words."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=split)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=["<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def letter_tokenizer(unknown="[UNK]"):
    """Knows a to z and the space; all else becomes `unknown`, or vanishes if that is None."""
    from tokenizers import Tokenizer, decoders, models

    tokens = [*"abcdefghijklmnopqrstuvwxyz ", "[UNK]"]
    options = {"unk_token": unknown} if unknown else {}
    tokenizer = Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, [], **options))
    tokenizer.decoder = decoders.Fuse()
    return tokenizer
