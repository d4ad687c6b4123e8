"""Cutting and sampling a batch at a time, against doing so a document at a time."""

import random
import re
import threading
from itertools import pairwise
from unittest import mock

import numpy as np
from tokenizers import pre_tokenizers
from xxhash import xxh3_64_intdigest

from hf_compress_bpe.corpus.batches import Batch, batched
from hf_compress_bpe.counting import cutting, holders
from hf_compress_bpe.counting.sample import Sample, Shortlist
from hf_compress_bpe.counting.splitters import PipelineSplitter, ScannerSplitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.tokenizer.splits import BUILT_IN, GPT2
from tests.counting.test_scanner import blocks_of, pipeline
from tests.support.reading import random_text


def slow_blocks(rows, markers, splitter):
    """Each block, with the number of its row."""
    pattern = "|".join(map(re.escape, sorted(markers, key=len, reverse=True))) or "(?!)"
    for row in rows:
        whole = b"".join(row)
        number = xxh3_64_intdigest(whole[: holders.LONG_BYTES]) >> 33 << 1
        number += len(whole) > holders.LONG_BYTES
        for text in (each for turn in row for each in re.split(pattern, turn.decode()) if each):
            yield from ((block, number) for block in blocks_of(text, splitter))


def assert_cut_as_one_at_a_time(batches, rows, markers, splitter):
    found = []
    for job in cutting.Cutter(splitter, markers).jobs(batches):
        words, texts, hashes, _ = job()
        assert words.to_list() == list(map(bytes, texts))
        assert hashes.tolist() == list(map(xxh3_64_intdigest, texts))
        found += zip(words.to_list(), (words.holders.ravel() >> 32).tolist(), strict=True)
    assert sorted(found) == sorted(slow_blocks(rows, markers, splitter))


def in_pieces(text, cuts):
    bounds = pairwise([0, *sorted(cuts), len(text)])
    return [Batch.of(text[start:end], is_open=end < len(text)) for start, end in bounds]


def assert_random_documents_are_cut_right(seed):
    rng = random.Random(seed)
    markers = rng.choice([[], ["<|a|>"], ["<|a|>", "<|a|><", "\x02", "|a"]])
    stock = [random_text(rng, 4000) for _ in range(5)]

    def document():
        pieces = rng.choices([*stock, "<|a", "|>", "<", "\x02"], [20] * 5 + [1] * 4, k=50)
        pieces += ["<|a|>"] * rng.randrange(3)
        return ("".join(rng.sample(pieces, rng.choice([1, 3, 50]))) or "a").encode()

    chats = [[document() for _ in range(rng.randint(1, 3))] for _ in range(3)]
    files = [document() for _ in range(3)]
    batches = [*batched(chats[:1]), *batched(chats[1:])]
    for text in files:
        batches += in_pieces(text, rng.sample(range(1, len(text)), min(len(text) - 1, 3)))
    size = rng.choice([300, 7000, 60_000, 10**6])
    with (
        mock.patch.multiple(cutting, BATCH_BYTES=size, LARGE_BATCH_BYTES=4 * size),
        mock.patch.object(holders, "LONG_BYTES", rng.choice([100, 9000, 70_000])),
    ):
        rows, splitter = chats + [[text] for text in files], ScannerSplitter(rng.choice(BUILT_IN))
        assert_cut_as_one_at_a_time(batches, rows, markers, splitter)


def test_blocks_do_not_depend_on_how_the_text_arrives():
    for seed in range(50):
        assert_random_documents_are_cut_right(seed)


def test_a_collection_keeps_its_number_across_batches(real_text):
    text = "".join(real_text).encode() * 9
    batches = [*in_pieces(text, [3_000_001]), Batch.of(b"next")]
    assert len(text) > holders.LONG_BYTES
    assert_cut_as_one_at_a_time(batches, [[text], [b"next"]], ["<s>"], ScannerSplitter(GPT2))


def test_any_pipeline_is_cut_alike(real_text):
    rows = [["".join(real_text[:9]).encode()], [b"short"], [b"a<s>b " * 900]]
    splitter = PipelineSplitter(pipeline(pre_tokenizers.Whitespace()))
    assert_cut_as_one_at_a_time(batched(rows), rows, ["<s>"], splitter)


def test_a_shortlist_from_many_threads_gives_the_sample_of_all_blocks():
    for rng in map(random.Random, range(100)):
        stock, size = (
            [rng.randbytes(rng.randint(1, 300)) for _ in range(200)],
            rng.choice([1, 9000]),
        )
        expected, found, shortlist, adding = Sample(size), Sample(size), Shortlist(size), []
        for blocks in (rng.choices(stock, k=rng.randrange(1, 90)) for _ in range(8)):
            documents = [rng.getrandbits(64) for _ in blocks]
            words = Words.listed(blocks)._replace(holders=np.array(documents, np.uint64)[:, None])
            adding.append(threading.Thread(target=shortlist.add, args=(words, blocks)))
            adding[-1].start()
            for block, document in zip(blocks, documents, strict=True):
                expected.offer(block, 1, document)
        for thread in adding:
            thread.join()
        for entry in shortlist.entries():
            found.offer(*entry)
        assert found.entries() == expected.entries()
