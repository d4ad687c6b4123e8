"""Which tokens have which parts of their spelling in common."""

from itertools import pairwise

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.spelling.features import features_of, spelling_of
from hf_compress_bpe.tokenizer.encoders import load_encoder


def common(*tokens):
    return set.intersection(*(set(spelling_of(token.encode())) for token in tokens))


@pytest.mark.parametrize(
    ("tokens", "feature"),
    [
        ([" the", "The", "(the", "THE", "##the", " “the"], ("word", "the")),
        ([" Über", "über"], ("word", "über")),
        ([" );", ");"], ("word", ");")),
        ([" Paris", " London"], ("lead", " ", True, False)),
        ([" walking", "Walked"], ("prefix", "walk")),
        ([" evlerde", " okulda", "de"], None),
        (["中国", "中文"], ("prefix", "中")),
        (["中国", "美国"], ("suffix", "国")),
    ],
)
def test_what_tokens_have_in_common(tokens, feature):
    assert feature in common(*tokens) if feature else not common(*tokens)


def test_any_bytes_have_a_spelling():
    for token in (b"\xe4", b" \xe4\xb8", b"\xb8\xad", b" ", b"\n\n", b"\x00"):
        assert ("suffix", token[-1:].decode(errors="surrogateescape")) in spelling_of(token)


def test_a_feature_is_kept_if_two_ordinary_tokens_have_it(real_text):
    encoder = load_encoder(hcb.train(real_text[:6], 600, show_progress=False))
    ids, bounds = features_of(encoder, 608)
    found = [set(ids[start:end].tolist()) for start, end in pairwise(bounds)]
    assert len(found) == 608 and not any(found[:2] + found[600:])
    spellings = {row: set(spelling_of(encoder.token_bytes(row))) for row in range(2, 600)}
    for row in range(2, 600, 7):
        others = [other for other in spellings if other != row]
        assert len(found[row]) == len(set().union(*(spellings[row] & spellings[o] for o in others)))
        for other in others:
            assert len(found[row] & found[other]) == len(spellings[row] & spellings[other])
