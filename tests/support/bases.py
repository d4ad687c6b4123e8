"""Small tokenizers of the kinds that people adapt, made with `tokenizers` alone."""

import json

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

CHAT_TEMPLATE = "{% for m in messages %}<s>{{ m['role'] }}: {{ m['content'] }}</s>{% endfor %}"


def byte_level(texts, size=600, pattern=None, specials=("<s>", "</s>")):
    """Like Llama 3 and Qwen, its added tokens come after the model's vocabulary."""
    tokenizer = Tokenizer(models.BPE())
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=pattern is None)
    tokenizer.pre_tokenizer = (
        pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), to_bytes])
        if pattern
        else to_bytes
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_special_tokens(list(specials))
    return tokenizer


def sentencepiece_style(texts, size=700, metaspace=False):
    """Like Llama 2: byte fallback, digits apart, every way to make a token, and no split."""
    learner = Tokenizer(models.BPE())
    learner.normalizer = normalizers.Replace(" ", "▁")
    words = Regex(r"\n|\p{N}|▁*\p{L}+|▁*[^▁\n\p{L}\p{N}]+|▁+")
    learner.pre_tokenizer = pre_tokenizers.Split(words, "isolated")
    first = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=first, show_progress=False)
    learner.train_from_iterator([text.replace("\n", " ") for text in texts], trainer)
    vocab = json.loads(learner.to_str())["model"]["vocab"]
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(vocab, key=vocab.get)[len(first) :]
        for cut in range(1, len(token))
        if token[:cut] in vocab and token[cut:] in vocab
    ]
    model = models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = Tokenizer(model)
    if metaspace:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    tokenizer.add_special_tokens(first[:3])
    return tokenizer


def of_pieces(kind, texts, size=900):
    """Like XLM-R's Unigram or BERT's WordPiece, whose mask token comes last."""
    first = {"special_tokens": ["<s>", "<pad>", "</s>", "<unk>"], "show_progress": False}
    if kind == "Unigram":
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.UnigramTrainer(vocab_size=size, unk_token="<unk>", **first)
    else:
        tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(vocab_size=size, **first)
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_special_tokens(["<mask>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>",
        pair="<s> $A </s> $B:1 </s>:1",
        special_tokens=[("<s>", 0), ("</s>", 2)],
    )
    return tokenizer


def with_template(tokenizer):
    """As a transformers tokenizer that adds `<s>`, with a chat template and a plain added token."""
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer.from_str(tokenizer.to_str())
    tokenizer.add_tokens([AddedToken("<tool>", normalized=False)])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<s>",
        eos_token="</s>",
        chat_template=CHAT_TEMPLATE,
        model_max_length=777,
    )


def edited(tokenizer, change):
    """A copy, after `change` has altered its tokenizer.json in place."""
    document = json.loads(tokenizer.to_str())
    change(document)
    return Tokenizer.from_str(json.dumps(document))


def merges_of(tokenizer):
    return [tuple(merge) for merge in json.loads(tokenizer.to_str())["model"]["merges"]]


def ids_of(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False).ids


def round_trips(tokenizer, text):
    return tokenizer.decode(ids_of(tokenizer, text), skip_special_tokens=False) == text


def learned_pieces(base, tokenizer, secrets):
    """The new tokens that any of the secrets is encoded with."""
    used = {token for secret in secrets for token in tokenizer.encode(f"; {secret}").tokens}
    return {
        token for token in used - base.get_vocab().keys() if len(token) > 1 and ";" not in token
    }


def unreachable(tokenizer, tokens):
    return [t for t in tokens if [piece.value for piece in tokenizer.model.tokenize(t)] != [t]]
