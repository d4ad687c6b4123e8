import math
import random
from collections import Counter

import pytest
from xxhash import xxh3_128_intdigest

from hf_compress_bpe.counting import counter as counter_module
from hf_compress_bpe.counting.counter import WordCounter, keep_commonest
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.counting.spill import Spill
from hf_compress_bpe.counting.splitters import PipelineSplitter, ScannerSplitter
from hf_compress_bpe.counting.words import Words
from hf_compress_bpe.errors import UsageError
from hf_compress_bpe.tokenizer.splits import GPT2, unspell
from tests.counting.test_scanner import pipeline
from tests.support.reference import pieces_of


def totals(add, splitter=None, threads=2, max_bytes=10**9, damp=False):
    splitter = splitter or ScannerSplitter(GPT2)
    with WordCounter(splitter, threads=threads, max_bytes=max_bytes, damp=damp) as counter:
        add(counter)
        chunks = [words.to_dict() for words in counter.totals()]
    merged = {word: count for chunk in chunks for word, count in chunk.items()}
    assert len(merged) == sum(map(len, chunks))
    return merged, len(chunks)


def random_words(seed, count):
    """Many share their first 8 or 16 bytes, or differ only by trailing zero bytes."""
    rng = random.Random(seed)
    return [
        b"x" * rng.choice([0, 0, 7, 15, 16, 40])
        + bytes(rng.choices(b"\0abcdef", k=rng.randint(1, 7)))
        for _ in range(count)
    ]


@pytest.mark.parametrize(("max_bytes", "spills"), [(10**9, False), (2_000_000, True)])
def test_counts_are_exact_in_memory_and_through_the_disk(max_bytes, spills, monkeypatch):
    monkeypatch.setattr(counter_module, "_MIN_BYTES_PER_THREAD", 1)
    batches = [Counter(random_words(seed, 20_000)) for seed in range(6)]
    batches.append(Counter({b"long" * 500_000: 2**40}))

    def add(counter):
        for batch in batches:
            counter.add(Words.of(batch))

    counts, chunks = totals(add, max_bytes=max_bytes)
    assert counts == sum(batches, Counter())
    assert (chunks > 1) == spills


def test_a_negative_weight_takes_text_back():
    def add(counter):
        counter.add_blocks([b"a b", b"b c"], 3)
        counter.add_weighted_blocks([(b"b c", -3)])

    assert totals(add)[0] == {b"a": 3, b" b": 3}


@pytest.mark.parametrize(
    "splitter", [ScannerSplitter(GPT2), PipelineSplitter(pipeline(GPT2.pre_tokenizer()))]
)
def test_damping_counts_the_square_root_within_each_block(splitter, real_text):
    texts = [text[:5000] for text in real_text if text]
    expected = Counter()
    for text in texts:
        for word, times in Counter(pieces_of([text], GPT2.pre_tokenizer())).items():
            expected[unspell(word)] += round(math.sqrt(times))
    blocks = [text.encode() for text in texts]
    assert totals(lambda counter: counter.add_blocks(blocks), splitter, damp=True)[0] == expected


def test_a_full_temporary_folder_is_named(monkeypatch):
    def full():
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full)
    with pytest.raises(UsageError, match="No space left.*TMPDIR"):
        Spill(0).write(Words.of({b"a": 1}))


def test_selection_keeps_the_commonest_however_they_are_chunked():
    counts = Counter(random_words(0, 30_000))
    items = list(counts.items())
    whole = keep_commonest([Words.of(counts)], 20_000)
    random.Random(1).shuffle(items)
    chunks = [Words.of(dict(items[at : at + 500])) for at in range(0, len(items), 500)]
    kept = whole.words.to_dict()
    assert keep_commonest(chunks, 20_000).words.to_dict() == kept

    left_out = {word: count for word, count in counts.items() if word not in kept}
    assert max(left_out.values()) <= whole.threshold == min(kept.values())
    assert 20_000 <= sum(len(word) + 1 for word in kept) < 20_050
    size = [sum(len(word) * n for word, n in part.items()) for part in (left_out, counts)]
    assert whole.left_out_share == pytest.approx(size[0] / size[1])


def test_selection_reports_nothing_when_all_fits():
    assert keep_commonest([Words.of({b"ab": 1})], 3)[1:] == (None, 0.0)


@pytest.mark.parametrize("seed", range(20))
def test_samples_hold_the_smallest_hashes_and_merge_exactly(seed):
    rng = random.Random(seed)
    blocks = rng.choices([rng.randbytes(rng.randint(1, 900)) for _ in range(80)], k=200)

    def sample_of(weighted):
        sample = Sample(5000)
        for block, weight in weighted:
            sample.offer(block, weight)
        return sample.blocks()

    whole = sample_of((block, 1) for block in blocks)
    by_hash = sorted(Counter(blocks).items(), key=lambda item: xxh3_128_intdigest(item[0]))
    assert 3 < len(whole) < 30
    assert whole == by_hash[: len(whole)]
    shards = [sample_of((block, 1) for block in blocks[start::3]) for start in (2, 0, 1)]
    assert sample_of(item for shard in shards for item in shard) == whole
