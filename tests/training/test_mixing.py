"""`share`, `balance` and `parity`. The reference is plain training, with weights, on real text."""

import json
from functools import cache

import pytest
from markdown_it import MarkdownIt
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from xxhash import xxh3_128_intdigest

import hf_compress_bpe as hcb
from hf_compress_bpe.hub.card import render_card
from hf_compress_bpe.scores.parity import gini
from hf_compress_bpe.training.mixing import mixture
from tests.support.corpora import in_script, phrases_of
from tests.support.reading import jsonl

SIZE = 700
LETTERS = {"latin": "a", "cyrillic": "\u0430", "han": "中"}
CLASSIC = {"preset": "classic"}
PRESETS = ["classic", "standard", pytest.param("compact", marks=pytest.mark.slow)]


@pytest.fixture(scope="module")
def languages(real_text):
    phrases = phrases_of(real_text, 20)
    return {name: in_script(phrases, letter) for name, letter in LETTERS.items()}


@pytest.fixture(scope="module")
def sources(languages):
    ends = {"latin": 1200, "cyrillic": 700, "han": 650}
    return {name: texts[400 : ends[name]] for name, texts in languages.items()}


@pytest.fixture(scope="module")
def aligned(languages):
    return {name: texts[:150] for name, texts in languages.items()}


@pytest.fixture(scope="module")
def unseen(languages):
    return {name: texts[150:400] for name, texts in languages.items()}


@pytest.fixture(scope="module")
def balanced_with(sources):
    return cache(lambda preset: train(sources, balance=True, preset=preset, threads=1))


@pytest.fixture(scope="module")
def balanced(balanced_with):
    return balanced_with("classic")


@pytest.fixture(scope="module")
def levelled(sources, aligned):
    return train(sources, parity=aligned, **CLASSIC)


def train(data, size=SIZE, **options):
    return hcb.train(data, size, show_progress=False, **options)


def tokens(result, texts):
    return sum(map(len, result.tokenizer.encode_batch_fast(list(texts))))


def column(result, when, key):
    return {each["name"]: each[when][key] for each in result.record["mixture"]["sources"]}


def notes(result):
    return {each["name"]: each["notes"] for each in result.record["mixture"]["sources"]}


def spread(values):
    return max(values) - min(values)


def same(first, second):
    return first.tokenizer.to_str() == second.tokenizer.to_str()


def size_of(texts):
    return sum(len(text.encode()) for text in texts)


def write(folder, texts):
    folder.mkdir(exist_ok=True)
    for name, each in texts.items():
        (folder / f"{name}.jsonl").write_text(jsonl(each))
    return [f"{name}={folder / name}.jsonl" for name in texts]


def test_sources_without_a_share_divide_the_rest_by_size_and_weight(sources):
    result = train(sources, share={"han": 0.5}, weights={"cyrillic": 3})
    weights = column(result, "after", "weight")
    amounts = {name: weights[name] * size_of(texts) for name, texts in sources.items()}
    assert amounts["han"] / sum(amounts.values()) == pytest.approx(0.5, abs=0.001)
    assert weights["cyrillic"] / weights["latin"] == pytest.approx(3, rel=0.002)
    assert column(result, "after", "share")["han"] == pytest.approx(0.5, abs=0.001)
    assert column(result, "before", "weight") == {"latin": 1, "cyrillic": 3, "han": 1}
    assert same(result, train(sources, weights=weights))


def test_three_shares_of_a_third_may_be_rounded(sources):
    result = train(sources, share=dict.fromkeys(sources, 0.33), **CLASSIC)
    assert list(column(result, "after", "share").values()) == pytest.approx([1 / 3] * 3, abs=0.001)


def test_balance_levels_the_extra_costs_of_text_that_it_never_saw(sources, unseen, balanced):
    alone = {n: tokens(train(iter(texts), **CLASSIC), unseen[n]) for n, texts in sources.items()}
    before, after = (
        [tokens(result, unseen[name]) / alone[name] - 1 for name in sources]
        for result in (train(sources, **CLASSIC), balanced)
    )
    assert spread(after) < spread(before) / 4
    assert max(after) < max(before)
    assert spread(column(balanced, "after", "extra_cost").values()) <= 0.01


def test_the_closing_table_compares_with_the_weights_as_given(sources, unseen):
    result = train(sources, balance=True, eval_data=unseen, **CLASSIC)
    as_given, changes = train(sources, **CLASSIC), {}
    for source in result.record["held_out"]["sources"]:
        assert source["classic_bpe"]["tokens"] == tokens(as_given, unseen[source["name"]])
        changes[source["name"]] = source["tokenizer"]["tokens"] - source["classic_bpe"]["tokens"]
    assert changes["latin"] > 0 > changes["han"]
    assert "weights as given" in result.summary()
    assert "weights as given" in render_card("me/t", SIZE, result.record)


def tenth_with_smallest_hashes(texts):
    chosen, left = [], sorted(set(texts), key=lambda text: xxh3_128_intdigest(text.encode()))
    wanted = size_of(left) / 10
    while size_of(chosen) < wanted:
        chosen.append(left.pop(0))
    return chosen


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.slow
def test_the_figures_are_those_of_plain_training_without_the_text_set_aside(
    sources, balanced_with, preset
):
    result, options = balanced_with(preset), {"preset": preset}
    judged = {name: tenth_with_smallest_hashes(texts) for name, texts in sources.items()}
    kept = {n: [text for text in texts if text not in judged[n]] for n, texts in sources.items()}
    alone = {n: tokens(train(iter(kept[n]), **options), judged[n]) for n in sources}
    for when in ("before", "after"):
        weights = {
            name: float(f"{weight * size_of(sources[name]) / size_of(kept[name]):.4g}")
            for name, weight in column(result, when, "weight").items()
        }
        plain = train(kept, weights=weights, **options)
        expected = {name: tokens(plain, judged[name]) for name in sources}
        assert column(result, when, "tokens") == expected
        assert column(result, when, "extra_cost") == {n: expected[n] / alone[n] - 1 for n in alone}
        lengths = {name: size_of(judged[name]) / expected[name] for name in sources}
        assert column(result, when, "bytes_per_token") == lengths


@pytest.mark.parametrize("preset", PRESETS)
def test_the_result_is_the_same_from_weights_shards_threads_and_any_order(
    sources, balanced_with, tmp_path, preset
):
    result = balanced_with(preset)
    assert same(result, train(sources, weights=column(result, "after", "weight"), preset=preset))

    # An iterator cannot be read twice.
    data = {name: reversed(texts) for name, texts in reversed(sources.items())}
    data["han"] = [tmp_path / f"{part}.parquet" for part in (0, 1)]
    for part, path in enumerate(data["han"]):
        hcb.count(iter(sources["han"][part::2]), path, preset=preset, show_progress=False)
    other = train(data, balance=True, preset=preset, threads=3)
    assert same(other, result)
    assert column(other, "after", "tokens") == column(result, "after", "tokens")


@pytest.mark.parametrize(
    "options",
    [
        {"holdout": 0.05, "damp": True, **CLASSIC},
        {"objective": "gzip", "size": 300, "validation_bytes": 2000, "candidates": 4},
        {"split_regex": r" ?\S+|\s+", "id_order": "frequency", **CLASSIC},
    ],
)
@pytest.mark.slow
def test_the_weights_repeat_the_tokenizer_with_other_options(sources, options):
    result = train(sources, balance=True, **options)
    plain = train(sources, weights=column(result, "after", "weight"), **options)
    assert same(result, plain)
    # Each run's classic BPE has the weights that the run was given.
    own, again = (without_classic(each.record["held_out"]) for each in (result, plain))
    assert own == again
    assert result.record["corpus"] == plain.record["corpus"]


def without_classic(figures):
    if isinstance(figures, dict):
        return {key: without_classic(it) for key, it in figures.items() if key != "classic_bpe"}
    return list(map(without_classic, figures)) if isinstance(figures, list) else figures


@pytest.mark.slow
def test_balance_works_in_a_pipeline_of_characters(sources):
    base = Tokenizer(models.BPE(unk_token="<unk>"))
    base.pre_tokenizer, base.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    trainer = hcb.CompressionBpeTrainer(vocab_size=100, special_tokens=["<unk>"])
    trainer.train_from_iterator(base, sources["latin"][:50])
    result = train(sources, balance=True, like=base)
    assert spread(column(result, "after", "extra_cost").values()) < 0.02
    assert same(result, train(sources, weights=column(result, "after", "weight"), like=base))


def test_a_weight_is_an_importance_that_divides_the_extra_cost(sources):
    result = train(sources, balance=True, weights={"han": 2}, **CLASSIC)
    costs = column(result, "after", "extra_cost")
    assert spread([costs["latin"], costs["cyrillic"], 2 * costs["han"]]) < 0.02
    assert "Importance, which divides a source's extra cost: han 2." in result.summary()


def test_a_source_with_a_share_keeps_it_while_the_rest_are_balanced(sources):
    result = train(sources, balance=True, share={"han": 0.1}, **CLASSIC)
    costs = column(result, "after", "extra_cost")
    assert column(result, "after", "share")["han"] == pytest.approx(0.1, abs=0.001)
    assert costs["han"] is None
    assert abs(costs["latin"] - costs["cyrillic"]) <= 0.01


def test_a_source_too_small_to_judge_is_named_and_keeps_its_share(sources):
    with pytest.warns(hcb.TokenizerWarning, match="too little text to judge by in 'tiny'"):
        result = train({**sources, "tiny": sources["latin"][:9]}, balance=True, **CLASSIC)
    shares = [column(result, when, "share")["tiny"] for when in ("before", "after")]
    assert shares[1] == pytest.approx(shares[0], rel=0.01)
    assert notes(result)["tiny"] == ["too_small"]
    assert "Too small to judge, so left at its share: tiny." in result.summary()


def test_one_source_large_enough_leaves_nothing_to_balance(sources):
    data = {"latin": sources["latin"], "tiny": sources["han"][:3]}
    with pytest.raises(hcb.UsageError, match="'tiny', which leaves nothing to balance.* share"):
        train(data, balance=True)


@pytest.mark.slow
def test_many_sources_take_few_trials(languages):
    data = {
        f"s{number}": in_script(languages["latin"][: 150 + 20 * number], chr(0x4E00 + 64 * number))
        for number in range(10)
    }
    result = train(data, 2000, balance=True, **CLASSIC)
    before, after = (column(result, when, "extra_cost").values() for when in ("before", "after"))
    assert spread(after) < spread(before) / 5
    assert result.record["mixture"]["trials"] <= 10 + 10


@pytest.mark.parametrize(
    "options", [CLASSIC, pytest.param({"preset": "compact"}, marks=pytest.mark.slow)]
)
def test_parity_levels_the_tokens_of_other_aligned_text(sources, aligned, unseen, options):
    result, plain = train(sources, parity=aligned, **options), train(sources, **options)
    after, before = (gini([tokens(r, unseen[name]) for name in sources]) for r in (result, plain))
    assert after < 0.01 < 0.05 < before
    for when, each in (("before", plain), ("after", result)):
        counts = {name: tokens(each, texts) for name, texts in aligned.items()}
        assert column(result, when, "tokens") == counts
        assert result.record["mixture"]["gini"][when] == pytest.approx(gini(list(counts.values())))
    assert same(result, train(sources, weights=column(result, "after", "weight"), **options))


def test_parity_is_the_same_in_any_order(sources, aligned, levelled):
    backwards = [{n: reversed(t) for n, t in reversed(d.items())} for d in (sources, aligned)]
    assert same(levelled, train(backwards[0], parity=backwards[1], threads=1, **CLASSIC))


@pytest.mark.parametrize(
    ("method", "form"), [("balance", "one document"), ("balance", "shards"), ("parity", "rows")]
)
@pytest.mark.slow
def test_the_default_levels_a_source_that_is_written_with_marks(languages, tmp_path, method, form):
    # From U+0930 on, consonants are followed by vowel signs.
    texts = {"latin": languages["latin"], "marks": in_script(languages["latin"], "\u0930")}
    data = {"latin": texts["latin"][400:1000], "marks": texts["marks"][400:1000]}
    if form == "one document":
        data["marks"] = ["\n".join(data["marks"])]
    search = {method: method == "balance" or {name: each[:150] for name, each in texts.items()}}
    given = data
    if form == "shards":
        given = {name: tmp_path / f"{name}.parquet" for name in data}
        for name, path in given.items():
            hcb.count(iter(data[name]), path, show_progress=False)
    result = train(given, **search)
    assert result.record["split"] == "gpt4-joiners"
    assert same(result, train(data, weights=column(result, "after", "weight")))

    costs = [tokens(result, each[150:400]) for each in texts.values()]
    if method == "balance":
        alone = [tokens(train(iter(data[name])), each[150:400]) for name, each in texts.items()]
        costs = [shared / own for shared, own in zip(costs, alone, strict=True)]
    assert max(costs) / min(costs) < 1.04


def test_a_language_that_cannot_be_made_dear_enough_is_named(sources, aligned):
    wordy = {**aligned, "han": [text * 6 for text in aligned["han"]]}
    with pytest.warns(hcb.TokenizerWarning, match="no weights that level") as caught:
        result = train(sources, parity=wordy, **CLASSIC)
    counts = column(result, "after", "tokens")
    more = counts["han"] / counts["latin"] - 1
    assert f"'han' takes {more:.1%} more tokens than 'latin'" in str(caught[0].message)
    assert "stays_cheaper" in notes(result)["latin"]
    assert column(result, "after", "share")["han"] > 0.9


def test_a_search_that_ends_unlevel_says_so(sources, monkeypatch):
    monkeypatch.setattr(mixture, "_BALANCE_STEPS", 0)
    with pytest.warns(hcb.TokenizerWarning, match="no weights that level") as caught:
        result = train(sources, balance=True, weights={"han": 3}, **CLASSIC)
    cost = column(result, "after", "extra_cost")["han"]
    assert f"'han' pays {cost:.1%} extra" in str(caught[0].message)
    assert "not_level" in notes(result)["han"]
    assert "Still dearer than the rest when the search ended: " in result.summary()


def as_files(folder, texts, line_ends):
    for (name, lines), end in zip(texts.items(), line_ends, strict=True):
        (folder / f"{name}.txt").write_bytes("".join(line + end for line in lines).encode())
    return {name: folder / f"{name}.txt" for name in texts}


def test_the_line_ends_of_aligned_files_cost_nothing(sources, aligned, levelled, tmp_path):
    files = as_files(tmp_path, aligned, ["\n", " \r\n", "\n\n\n"])
    assert train(sources, parity=files, **CLASSIC).record["mixture"] == levelled.record["mixture"]


@pytest.mark.filterwarnings("ignore:.*no weights that level")
def test_a_few_aligned_sentences_are_called_rough(sources, aligned):
    result = train(sources, parity={name: texts[:3] for name, texts in aligned.items()}, **CLASSIC)
    assert all("rough" in each for each in notes(result).values())


@pytest.mark.parametrize("layouts", [(0, 0), (0, 1), (1, 1)], ids=["rows", "mixed", "files"])
def test_aligned_text_that_is_trained_on_is_refused(aligned, tmp_path, layouts):
    data, parity = ((aligned, as_files(tmp_path, aligned, "\n\n\n"))[each] for each in layouts)
    with pytest.raises(hcb.UsageError, match="100% of the aligned text of 'latin' is also"):
        train(data, parity=parity, **CLASSIC)


@pytest.mark.parametrize("layouts", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_aligned_text_that_is_scored_as_held_out_is_refused(aligned, tmp_path, layouts):
    scored, parity = ((aligned, as_files(tmp_path, aligned, "\n\n\n"))[each] for each in layouts)
    with pytest.raises(hcb.UsageError, match="eval_data has aligned text of 'latin'"):
        train({name: never_read() for name in aligned}, parity=parity, eval_data=scored)


def test_a_few_aligned_sentences_cannot_be_the_held_out_text(aligned):
    with pytest.raises(hcb.UsageError, match="eval_data has aligned text of 'han'"):
        train({n: never_read() for n in aligned}, parity=aligned, eval_data=aligned["han"][:2])


@pytest.mark.parametrize("typed", ["0.2", "han=20%"])
def test_a_mistyped_share_is_quoted(cli, sources, tmp_path, typed):
    outcome = cli("train", *write(tmp_path, sources), "--share", typed, "--output", tmp_path / "t")
    assert f"--share takes NAME=NUMBER, such as code=0.25; got {typed!r}." in outcome.stderr


def test_the_summary_and_the_card_give_each_source_before_and_after(balanced, tmp_path):
    balanced.save_pretrained(tmp_path / "t")
    saved = json.loads((tmp_path / "t" / "training_record.json").read_text())
    assert saved["mixture"] == balanced.record["mixture"]
    card = render_card("me/t", SIZE, saved)
    cells = MarkdownIt().enable("table").render(card.partition("## Mixture")[2])
    for source in saved["mixture"]["sources"]:
        row = next(r for r in balanced.summary().splitlines() if r.startswith(source["name"]))
        for key, style in {"weight": "g", "bytes_per_token": ".2f", "extra_cost": ".1%"}.items():
            before, after = (format(source[when][key], style) for when in ("before", "after"))
            assert f"{before} -> {after}" in row
            assert f"<td>{before} → {after}</td>" in cells


@pytest.mark.parametrize("method", ["share", "balance", "parity"])
def test_the_weights_that_the_command_prints_repeat_it(cli, sources, aligned, tmp_path, method):
    inputs = write(tmp_path, sources)
    flags = {
        "share": ["--share", "han=0.4"],
        "balance": ["--balance"],
        "parity": [f"--parity={each}" for each in write(tmp_path / "aligned", aligned)],
    }
    inputs[0] = inputs[0].partition("=")[2] if method != "parity" else inputs[0]
    common = ["train", *inputs, "--vocab-size", SIZE, "--preset", "classic", "--quiet", "--output"]
    outcome = cli(*common, tmp_path / "first", *flags[method])
    assert outcome.code == 0, outcome.stderr
    weights = outcome.stdout.partition("give the same tokenizer: ")[2].splitlines()[0].split()
    assert cli(*common, tmp_path / "second", *weights).code == 0
    first, second = (tmp_path / name / "tokenizer.json" for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()


def never_read():
    raise AssertionError("The text was read.")
    yield


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"share": {"c": 0.5}}, "a share for 'c', but no source of that name"),
        ({"share": {"a": 30}}, "add up to 30, which leaves nothing for 'b'"),
        ({"share": {"a": 0.2, "b": 0.2}}, "add up to 0.4, not 1"),
        ({"share": {"a": 0}}, "The share of 'a'"),
        ({"share": 0.5}, "share must map names of sources to fractions"),
        ({"share": {"a": 0.5}, "weights": {"a": 2}}, "both a weight and a share"),
        ({"balance": True, "share": {"a": 0.5}}, "two or more sources without a share"),
        ({"balance": True, "parity": {"a": ["x y"], "b": ["x y"]}}, "not both"),
        ({"parity": {"a": ["x y"]}}, "two or more languages"),
        ({"parity": {"a": ["x y"], "c": ["x y"]}}, "aligned text for 'c', but no source"),
        ({"parity": {"a": ["x y"], "b": ["x y"]}, "share": {"a": 0.5}}, "so give it none"),
        ({"parity": {"a": ["x y", "z z"], "b": ["x y"]}}, "not aligned.*'a': 2, 'b': 1"),
    ],
)
def test_mistakes_are_refused_before_the_training_text_is_read(options, message):
    with pytest.raises(hcb.UsageError, match=message):
        train({"a": never_read(), "b": never_read()}, **options)


def test_word_counts_cannot_be_judged_but_can_have_a_share(sources):
    data = {**sources, "list": {" zebra": 5, " quagga": 3}}
    with pytest.raises(hcb.UsageError, match="'list' is word counts"):
        train(data, balance=True)
    result = train(data, balance=True, share={"list": 0.05}, **CLASSIC)
    assert len(result.tokenizer.encode(" zebra quagga")) == 2
