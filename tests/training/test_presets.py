"""What the presets promise."""

import json
import re
import warnings

import numpy as np
import pytest
from transformers import AutoTokenizer

import hf_compress_bpe as hcb
from hf_compress_bpe.counting import gather
from hf_compress_bpe.counting.sample import Sample
from hf_compress_bpe.hub.card import render_card
from hf_compress_bpe.tokenizer.splits import unspell
from tests.exporting.test_tiktoken import load_export
from tests.support.corpora import prose, telling_text

pytestmark = pytest.mark.filterwarnings("error::hf_compress_bpe.TokenizerWarning")
each_preset = pytest.mark.parametrize("preset", ["standard", "unigram", "compact"])
each_bpe_preset = pytest.mark.parametrize("preset", ["standard", "compact"])


def train(data, size=1500, **options):
    return hcb.train(data, size, show_progress=False, **options)


def learned(result):
    return [unspell(token) for token in result.trace["token"]]


def file_of(result):
    return result.tokenizer.to_str()


def test_the_shortest_command_passes_the_strict_audit(cli, real_text, tmp_path):
    rows = (json.dumps({"text": text}) for text in [*prose(0), *real_text])
    (tmp_path / "a.jsonl").write_text("\n".join(rows))
    with warnings.catch_warnings(action="ignore"):  # The text cannot fill 32,768 tokens.
        trained = cli("train", tmp_path / "a.jsonl", "--output", tmp_path / "o")
    assert trained.code == 0 and "with the standard preset" in trained.stdout
    assert cli("audit", tmp_path / "o", "--data", tmp_path / "a.jsonl", "--strict").code == 0
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "o")
    assert tokenizer.pad_token_id not in (None, tokenizer.eos_token_id)


def test_the_default_is_standard_and_an_objective_starts_from_classic(real_text):
    assert file_of(train(real_text)) == file_of(train(real_text, preset="standard"))
    classic = file_of(train(real_text, preset="classic"))
    assert file_of(train(real_text, objective="frequency", superwords=0)) == classic
    off = {"prune": 0, "damp": False, "min_documents": 0, "whole_characters": False}
    for options in ({"objective": "gzip", "split": "none"}, {"objective": "code-length"}):
        settings = train(real_text[:3], 270, **options).record["settings"]
        assert settings.items() >= {"preset": "classic", "superwords": 0, **off}.items()


@pytest.mark.parametrize("preset", [None, "classic"])
def test_asking_for_superwords_gives_the_safe_span(preset):
    result = train(prose(0), superwords=0.2, preset=preset)
    assert result.record["merges"]["superwords"] == 300
    assert not [token for token in learned(result) if re.search(rb"[:.?!] ", token)]


@pytest.mark.parametrize("preset", ["standard", "compact", "classic"])
def test_the_record_repeats_the_run_without_the_preset(preset, real_text):
    result = train(real_text, preset=preset)
    settings = dict(result.record["settings"])
    assert settings.pop("preset") == preset
    assert file_of(train(real_text, **settings)) == file_of(result)


@each_preset
def test_threads_order_and_shards_change_nothing(preset, real_text, tmp_path):
    sources, options = {"a": real_text[:-5], "b": real_text[-5:]}, {"preset": preset}
    expected = train(sources, weights={"b": 2.5}, threads=1, **options)
    backwards = {name: texts[::-1] for name, texts in reversed(sources.items())}
    assert file_of(train(backwards, weights={"b": 2.5}, threads=3, **options)) == file_of(expected)
    for name, texts in sources.items():
        for part in range(2):
            hcb.count(texts[part::2], tmp_path / name / f"{part}.parquet", **options)
    hcb.count(tmp_path / "a", tmp_path / "a.parquet", **options)
    shards = {"a": tmp_path / "a.parquet", "b": tmp_path / "b"}
    from_shards = train(shards, weights={"b": 2.5}, **options)
    assert (file_of(from_shards), from_shards.record) == (file_of(expected), expected.record)


def test_a_shard_needs_the_tokens_that_options_add_only_if_its_text_has_them(real_text, tmp_path):
    options = {"preset": "standard", "chat": "chatml", "fim": True, "reserved_tokens": 3}
    hcb.count(real_text, tmp_path / "a.parquet", preset="standard")
    assert file_of(train(tmp_path / "a.parquet", **options)) == file_of(train(real_text, **options))
    hcb.count([*real_text, "<|im_start|>user"], tmp_path / "b.parquet", preset="standard")
    with pytest.raises(hcb.UsageError, match=r"holds <\|im_start\|>"):
        train(tmp_path / "b.parquet", **options)
    with pytest.raises(hcb.UsageError, match="counted with digits='left'"):
        hcb.count(tmp_path / "a.parquet", tmp_path / "c.parquet", preset="compact")


@each_preset
def test_datatrove_writes_the_presets_shards(preset, real_text, tmp_path):
    from datatrove.data import Document

    from hf_compress_bpe.datatrove import CountWords

    for rank, texts in enumerate([real_text[::2], real_text[1::2], []]):
        documents = (Document(text, id="") for text in texts)
        CountWords(tmp_path, preset=preset).run(documents, rank, 3)
    assert file_of(train(tmp_path, preset=preset)) == file_of(train(real_text, preset=preset))


@each_preset
@pytest.mark.slow
def test_the_size_study_scores_what_train_gives(preset, real_text):
    texts, test = real_text[:-3], real_text[-3:]
    study = hcb.studies.size(
        texts, preset=preset, vocab_sizes=[400, 1500], eval_data=test, show_progress=False
    )
    assert len(study.rows) == 2
    for row in study.rows:
        result = train(texts, row["vocab_size"], preset=preset, eval_data=test)
        assert row["tokens"] == result.record["held_out"]["tokenizer"]["tokens"]
    assert f"Recommended: preset='{preset}', vocab_size=" in study.summary()


@each_bpe_preset
@pytest.mark.slow
def test_extend_shrink_and_tiktoken_work(preset, real_text, tmp_path):
    base, other = train(prose(0), preset=preset), real_text[:6]
    extended = hcb.extend(base, other, 300, output=tmp_path / "more", show_progress=False)
    shrunk = hcb.shrink(base, prose(1), 700, output=tmp_path / "fewer", show_progress=False)
    assert len(extended.tokenizer.encode(other[3])) < 0.8 * len(base.tokenizer.encode(other[3]))
    for name, result in {"base": base, "extended": extended, "shrunk": shrunk}.items():
        assert result.config["pad_token"] == "<|pad|>"
        hcb.export(result, tmp_path / name)
        encoding = load_export(tmp_path / name)
        for text in [*other, *prose(2, 5), telling_text(0, 3000)]:
            assert encoding.encode(text) == result.tokenizer.encode(text).ids


@pytest.mark.slow
def test_what_is_made_from_compact_keeps_prompt_ends_too(real_text, tmp_path):
    def spanning(result):
        return [
            token for token in result.tokenizer.get_vocab() if re.search("[:.?!]Ġ|Ċ[^Ċ]", token)
        ]

    base = train(prose(0), 500, preset="compact", output=tmp_path)
    for form in (base, tmp_path, AutoTokenizer.from_pretrained(tmp_path)):
        assert not spanning(hcb.extend(form, real_text[:6], 300, show_progress=False))
    with pytest.warns(hcb.TokenizerWarning, match="reach past a word's end"):
        assert not spanning(train(real_text[:6], 800, like=base))
    assert spanning(hcb.extend(base.tokenizer, real_text[:6], 300, show_progress=False))


def test_a_split_without_words_gets_a_warning():
    compact = train(prose(0), 500, preset="compact")
    for options in ({"like": compact}, {"split": "none"}):
        with pytest.warns(hcb.TokenizerWarning, match="reach past a word's end"):
            result = train(prose(0, 20), 500, preset="standard", **options)
        assert "No token spans words" not in render_card("a/b", 500, result.record)
    usual = train(prose(0), 500, preset="standard")
    assert "No token spans words" in render_card("a/b", 500, usual.record)


def test_an_option_that_is_given_wins(real_text, cli, tmp_path):
    def settings(**options):
        return train(real_text, 300, **options).record["settings"]

    assert settings(preset="compact", max_token_bytes=None)["max_token_bytes"] is None
    assert settings(preset="compact", objective="code-length")["token_cost"] == 4
    assert settings(preset="standard", split_regex=r"\s+|\S+")["split"] is None
    assert settings(preset="standard", superwords=0.0)["prune"] == 0.5
    assert settings(prune=0.2)["superwords"] == 0
    mixed = settings(preset="standard", superwords=0.1)
    assert (mixed["prune"], mixed["superword_span"]) == (0, "sentence")
    assert train(real_text, 300, preset="standard", pad_token="<p>").config["pad_token"] == "<p>"

    (tmp_path / "a.txt").write_text(real_text[3])
    flags = [
        "--preset",
        "compact",
        "--no-damp",
        "--max-token-bytes",
        "256",
        "--vocab-size",
        "300",
        "--json",
    ]
    record = json.loads(cli("train", tmp_path / "a.txt", *flags, "--output", tmp_path / "o").stdout)
    chosen = [record["settings"][name] for name in ("damp", "max_token_bytes", "digits")]
    assert chosen == [False, 256, "right"]
    with pytest.raises(hcb.UsageError, match="preset must be one of standard, unigram"):
        train(real_text, preset="best")


@each_preset
@pytest.mark.parametrize(
    ("text", "size", "reached"),
    [("a", 300, 258), ("one two " * 9, 258, 258), ("abc" * 2, 300, 260)],
)
def test_next_to_nothing_to_learn(preset, text, size, reached):
    with warnings.catch_warnings(action="ignore"):
        tokenizer = train([text], size, preset=preset).tokenizer
    assert tokenizer.get_vocab_size() == reached
    assert tokenizer.decode(tokenizer.encode(text).ids) == text


@each_preset
def test_a_compressor_can_choose_the_merges(preset):
    sources = {"a": prose(0, 20), "b": prose(1, 20)}
    options = {"objective": "gzip", "candidates": 8, "validation_bytes": 5000, "weights": {"b": 3}}
    result = train(sources, 330, preset=preset, **options)
    assert result.tokenizer.get_vocab_size() == 330
    assert result.record["merges"]["chosen_by_compressor"] > 0


@each_bpe_preset
def test_no_token_joins_part_of_a_character_to_another(preset):
    def straddling(result):
        part = re.compile(rb"[\xc0-\xff]?[\x80-\xbf]*")
        whole = (t for t in learned(result) if "\ufffd" in t.decode(errors="replace"))
        return [token for token in whole if not part.fullmatch(token)]

    texts = prose(0, letters="的一是不了人我在有他çğıабв😀")
    assert straddling(train(texts, 400, preset=preset, whole_characters=False))
    assert not straddling(train(texts, 400, preset=preset))


def test_compact_keeps_prompt_ends_lines_and_numbers():
    texts = [text + "\n \n 1234567 ٢٠١٩ " * 9 for text in prose(0)]
    result = train(texts, 2000, preset="compact")
    tokens = learned(result)
    assert sum(b" " in token.strip() for token in tokens) > 100
    assert not [token for token in tokens if re.search(rb"[:.?!] |\n[^\n]", token)]
    assert max(map(len, tokens)) <= 28
    assert result.tokenizer.encode("1234567").tokens == ["1", "234", "567"]
    assert len(result.tokenizer.encode("٢٠١٩")) == 4
    assert result.record["prompt_ends"]["colon"] == result.record["prompt_ends"]["sentence"] == 0
    for text in prose(1, 3):
        whole = result.tokenizer.encode(text).ids
        for end in re.finditer("[:.?!](?= )", text):
            prompt = result.tokenizer.encode(text[: end.end()]).ids
            assert whole[: len(prompt)] == prompt


def test_with_the_span_of_a_line_the_summary_and_the_card_measure_the_trap():
    test = prose(1, 5)
    result = train(prose(0), superwords=0.3, superword_span="line", eval_data=test)
    for kind, marks in {"colon": ":", "sentence": "[.?!]"}.items():
        ends = [(text, end.end()) for text in test for end in re.finditer(marks + "(?= )", text)]
        inside = [
            (offsets := result.tokenizer.encode(text)).char_to_token(at - 1)
            == offsets.char_to_token(at)
            for text, at in ends
        ]
        assert result.record["prompt_ends"][kind] == sum(inside) / len(inside) > 0
        card = render_card("a/b", 1500, result.record)
        assert f"{sum(inside) / len(inside):.0%} of {kind} ends" in result.summary()
        assert f"| after a {kind} | {sum(inside) / len(inside):.1%} |" in card
        for page in (result.summary(), card):
            assert "lm-evaluation-harness" in page
    assert "harness" not in train(prose(0), superwords=0).summary()


@pytest.mark.parametrize(
    "line", ["Subscribe to our newsletter\n", "{}. Subscribe to our list. {}\n"]
)
def test_boilerplate_earns_no_superword(line):
    texts = [text + "\n" + line.format(text[:9], text[20:29]) for text in prose(0, 200)]

    def phrases(**options):
        tokens = learned(train(texts, preset="compact", **options))
        return [token for token in tokens if re.search(rb"scribe to|to our", token)]

    assert phrases(skip_repeats=False)
    assert not phrases()


def test_each_source_is_sampled_by_its_weight(monkeypatch):
    monkeypatch.setattr(gather, "SUPERWORD_SAMPLE_BYTES", 400_000)
    large, small = ([f"{name} {number}" * 20 for number in range(9000)] for name in "LS")
    seen = []
    original = gather.Corpus
    monkeypatch.setattr(gather, "Corpus", lambda *parts: seen.append(original(*parts)) or seen[-1])

    def small_share(documents, **options):
        with warnings.catch_warnings(action="ignore"):
            train({"L": large, "S": small[:documents]}, 270, weights={"S": 50}, **options)
        is_small = np.array([block.startswith(b"S") for block, _ in seen[-1].sample])
        weights = np.array([weight for _, weight in seen[-1].sample])
        return is_small.sum(), weights[is_small].sum() / weights.sum()

    blocks, share = small_share(90, preset="compact")
    assert (blocks, share) == (90, pytest.approx(1 / 3, abs=0.02))
    assert small_share(90, preset="compact", sample_by_weight=False)[0] < 30
    blocks, share = small_share(1800, preset="compact")
    assert blocks < 1800 and share == pytest.approx(10 / 11, abs=0.02)


def test_a_sample_by_weight_is_the_same_from_samples_of_each_source():
    blocks = [(b"%d" % number, 1 + number % 3 * 4) for number in range(3000)]
    whole, joined = (Sample(20_000, by_weight=True) for _ in range(2))
    parts = {weight: Sample(20_000) for weight in (1, 5, 9)}
    for block, weight in blocks:
        whole.offer(block, weight, multiplier=weight)
        parts[weight].offer(block)
    for weight, part in parts.items():
        for block, _ in part.blocks():
            joined.offer(block, weight, multiplier=weight)
    assert joined.entries() == whole.entries()


def test_the_demo_leads_with_the_presets_and_saves_the_one_named(
    real_text, cli, monkeypatch, tmp_path
):
    texts = [text[at : at + 5000] for text in real_text for at in range(0, len(text), 5000)]
    monkeypatch.setattr("hf_compress_bpe.cli.demo.standard_library_texts", lambda: texts)
    monkeypatch.setattr("hf_compress_bpe.cli.demo.VOCAB_SIZE", 1000)
    for preset in (None, "compact"):
        flags = ["--preset", preset] if preset else []
        printed = cli("demo", *flags, "--output", tmp_path / "demo", "--overwrite").stdout
        standard, compact = (float(line.split()[2]) for line in printed.splitlines()[1:3])
        assert standard < compact
        assert "keep the default, standard" in printed
        saved = json.loads((tmp_path / "demo/training_record.json").read_text())
        assert saved["settings"]["preset"] == (preset or "standard")
