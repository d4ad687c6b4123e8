"""The GGUF export, read back with `gguf` and run by an old and a recent llama.cpp."""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path
from typing import NamedTuple

import gguf
import pytest
from tokenizers import normalizers

import hf_compress_bpe as hcb
from hf_compress_bpe.exporting import to_gguf
from hf_compress_bpe.tokenizer.anatomy import Anatomy
from hf_compress_bpe.tokenizer.special_tokens import CONTROL_SPELLINGS, END_SPELLINGS
from hf_compress_bpe.tokenizer.splits import Split, spell
from tests.support import bases
from tests.support.corpora import prose, telling_text

NUMBERS = [" ".join(str(number**3) for number in range(start, 3000, 5)) for start in range(5)]
OTHER_SCRIPTS = [
    *prose(0, 9, "कमलनरािीेु"),
    *prose(0, 9, "的一是不了çğıабв😀"),
    *("٢٠١٩ \n \n " * times for times in (33, 34, 35)),
]
WITH_MARKS = {
    "Hindi": "कमलनरािीेु्\u200d",
    "Thai": "กนรมาเิี่้ั",
    "Persian": "میخواهند\u200cَ",
    "Tamil": "கமலதனாிு்",
    "NFD": unicodedata.normalize("NFD", "tnrệếàçöñ한"),
    "emoji": "👩🏽\u200d🚀❤\ufe0f1\u20e3#.",
}
PLAIN = {"preset": "classic"}
STANDARD = {"split": "gpt4"}
JOINERS = {**PLAIN, "split": "gpt4-joiners"}
FITTING = [
    (STANDARD, "llama-bpe"),
    ({"preset": "compact"}, "superbpe"),
    ({**STANDARD, "chat": "chatml", "fim": True, "add_bos": True}, "llama-bpe"),
    ({**PLAIN, "split_regex": to_gguf._MARKS_SINGLE}, "qwen35"),
    ({**PLAIN, "split": "gpt4"}, "dbrx"),
    ({**PLAIN, "split": "gpt4", "digits": "single"}, "qwen2"),
    ({**PLAIN, "split": "gpt2"}, "gpt-2"),
    ({**STANDARD, "digits": "single"}, "qwen2"),
    ({"split": "gpt2"}, "gpt-2"),
]


@pytest.fixture
def train(real_text):
    texts = [*real_text[:-3], *OTHER_SCRIPTS, *NUMBERS]
    return lambda size=3000, **options: hcb.train(texts, size, show_progress=False, **options)


@pytest.fixture(scope="module")
def marked_text(real_text):
    marked = [text for letters in WITH_MARKS.values() for text in prose(0, 6, letters)]
    return [*real_text[:9], *marked, *NUMBERS]


@pytest.fixture(scope="module", params=[{}, JOINERS], ids=["default", "classic"])
def with_joiners(marked_text, request):
    return hcb.train(marked_text, 4000, show_progress=False, **request.param)


@pytest.fixture(scope="module")
def base(real_text):
    return bases.byte_level(real_text[:4], pattern=Split("gpt4", "left").pattern)


def saved(tokenizer, folder, **config):
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", **config}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def stored_in(path):
    fields = gguf.GGUFReader(path).fields
    return {name.rpartition(".")[2]: field.contents() for name, field in fields.items()}


@pytest.fixture
def llama_tokenize(tmp_path):
    if not shutil.which("llama-tokenize"):
        pytest.skip("needs llama.cpp's llama-tokenize on the PATH")

    def tokenize(vocabulary, text):
        (tmp_path / "text").write_bytes(text.encode())
        command = ["llama-tokenize", "-m", vocabulary, "-f", tmp_path / "text"]
        done = subprocess.run([*command, "--ids", "--no-escape"], capture_output=True, check=True)
        return json.loads(done.stdout.splitlines()[-1])

    return tokenize


class Run(NamedTuple):
    ids: list[int]
    ends: set[int]
    decoded: str


@pytest.fixture(scope="module")
def clone():
    if not os.environ.get("LLAMA_CPP_DIR"):
        pytest.skip("needs a recent llama.cpp in LLAMA_CPP_DIR; .ci/build-llama makes one")
    return Path(os.environ["LLAMA_CPP_DIR"]).resolve()


@pytest.fixture(scope="module")
def recent(clone, tmp_path_factory):
    """Runs the library itself, since no program of llama.cpp's decodes without a model."""
    program, library = tmp_path_factory.mktemp("llama") / "run", clone / "build/bin"
    headers = [f"-I{clone / folder}" for folder in ("include", "ggml/include")]
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lllama"]
    source = Path(__file__).with_name("llama_cpp.c")
    subprocess.run(["cc", source, "-o", program, *headers, *linking], check=True)

    def run(vocabulary, text=""):
        done = subprocess.run([program, vocabulary], input=text.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr[-2000:]
        ids, ends, decoded = done.stdout.split(b"\n", 2)
        return Run(list(map(int, ids.split())), set(map(int, ends.split())), decoded.decode())

    return run


@pytest.mark.llama_cpp
@pytest.mark.parametrize(("options", "split"), FITTING)
def test_llama_cpp_gives_our_ids(options, split, train, real_text, llama_tokenize, tmp_path):
    result = train(**options)
    written = hcb.export(result, tmp_path / "a.gguf")
    assert (written["split"], written["needs"]) == (split, None)
    # llama.cpp does not take the long s for an s in a contraction.
    odd = telling_text(0, 20_000).replace("ſ", "")
    if split == "superbpe":
        odd = odd.replace("²", " ² ").replace("٣", " ٣ ")
    chat = "<|im_start|>user\nHi<|im_end|>\n<|endoftext|><|pad|> a"
    for text in ("".join([*real_text[-3:], *OTHER_SCRIPTS, *NUMBERS, chat]), odd):
        assert llama_tokenize(tmp_path / "a.gguf", text) == result.tokenizer.encode(text).ids


@pytest.mark.llama_cpp
@pytest.mark.parametrize("options", [STANDARD, {"preset": "compact"}, {**PLAIN, "split": "gpt2"}])
def test_a_recent_build_gives_our_ids_and_the_text_back(options, train, recent, tmp_path):
    result, text = train(**options), "if a != b , or c ? d : e . It 's ' x ' " + OTHER_SCRIPTS[0]
    hcb.export(result, tmp_path / "a.gguf")
    end = result.tokenizer.token_to_id("<|endoftext|>")
    assert recent(tmp_path / "a.gguf", text) == (result.tokenizer.encode(text).ids, {end}, text)


@pytest.mark.llama_cpp
def test_both_builds_run_the_default(real_text, recent, llama_tokenize, tmp_path):
    result = hcb.train(real_text[:-3], 2000)
    written = hcb.export(result, tmp_path / "a.gguf")
    assert (written["split"], written["needs"]) == ("llama-bpe", None)
    text = "".join([*real_text[-3:], *OTHER_SCRIPTS, *NUMBERS, "a != b"])
    ids, end = result.tokenizer.encode(text).ids, result.tokenizer.token_to_id("<|endoftext|>")
    assert llama_tokenize(tmp_path / "a.gguf", text) == ids
    assert recent(tmp_path / "a.gguf", text) == (ids, {end}, text)


@pytest.mark.slow
def test_the_default_is_pruned_on_text_with_marks_too(marked_text):
    default, unpruned = hcb.train(marked_text, 2000), hcb.train(marked_text, 2000, prune=0)
    assert to_gguf.fitting_runtime(Anatomy(default.tokenizer)).name == "k2-horizon"
    assert default.tokenizer.get_vocab_size() == unpruned.tokenizer.get_vocab_size() == 2000
    text = "".join(marked_text)
    assert len(default.tokenizer.encode(text)) < len(unpruned.tokenizer.encode(text))


@pytest.mark.llama_cpp
def test_a_new_vocabulary_for_gpt2s_pipeline_gets_our_ids(real_text, llama_tokenize, tmp_path):
    base = saved(bases.byte_level(real_text[:2]), tmp_path / "base")
    result = hcb.train(real_text[:-3], 2000, like=base)
    assert result.record["settings"]["prune"]
    assert hcb.export(result, tmp_path / "a.gguf")["split"] == "gpt-2"
    text = "".join(real_text[-3:])
    assert llama_tokenize(tmp_path / "a.gguf", text) == result.tokenizer.encode(text).ids


def test_compact_learns_no_control_spelling_from_html(tmp_path):
    spellings = {"</s>", "<PRE>"}
    pages = [text.replace(". ", "\n</s>\n").replace(": ", "\n<PRE>\n") for text in prose(0)]
    pages = [f"<PRE>{at}</s>{at}{page}" * 2 + "7<PRE>7</s>" * 20 for at, page in enumerate(pages)]
    unscreened = hcb.train(pages, 1000, split="none", **PLAIN)
    assert spellings & unscreened.tokenizer.get_vocab().keys()
    result = hcb.train(pages, 1000, preset="compact")
    assert result.tokenizer.get_vocab_size() == 1000
    assert CONTROL_SPELLINGS & result.tokenizer.get_vocab().keys() == {"<|endoftext|>"}
    assert hcb.export(result, tmp_path / "a.gguf")["end_tokens"] == ["<|endoftext|>"]


@pytest.mark.llama_cpp
def test_marks_and_joiners_get_our_ids(with_joiners, real_text, recent, tmp_path):
    assert hcb.export(with_joiners, tmp_path / "a.gguf")["split"] == "k2-horizon"
    held_out = [prose(1, 1, letters)[0] for letters in WITH_MARKS.values()]
    unbroken = [run * 60_000 for run in ("कि", "ก่", "a\u200c", "\u0301", "7", " ", ".")]
    mixed = "\u200d".join([telling_text(0, 20_000), *real_text[-1].split()])
    for text in ("".join([*held_out, *NUMBERS, mixed]), "\n".join(unbroken)):
        run = recent(tmp_path / "a.gguf", text)
        assert run.ids == with_joiners.tokenizer.encode(text).ids
        assert run.decoded == text


@pytest.mark.llama_cpp
def test_an_old_build_refuses_the_file_or_gives_our_ids(with_joiners, llama_tokenize, tmp_path):
    hcb.export(with_joiners, tmp_path / "a.gguf")
    text = prose(1, 1, WITH_MARKS["Hindi"])[0]
    try:
        outcome = llama_tokenize(tmp_path / "a.gguf", text)
    except subprocess.CalledProcessError as error:
        outcome = re.findall(rb"unknown pre-tokenizer type: '(.*?)'", error.stderr)
    assert outcome in (with_joiners.tokenizer.encode(text).ids, [b"k2-horizon"])


def test_the_command_says_which_build_is_needed(marked_text, cli, tmp_path):
    hcb.train(marked_text, 1000, output=tmp_path / "mine", show_progress=False)
    outcome = cli("export", tmp_path / "mine", "--output", tmp_path / "a.gguf")
    assert "k2-horizon" in outcome.stdout and "llama-cpp-python 0.3.38" in outcome.stdout


def test_a_vocabulary_without_marks_still_needs_the_split_that_keeps_them(real_text, tmp_path):
    # Though no token holds a mark, a split that cuts at marks would move the words beside them.
    english = hcb.train(real_text, 1000, show_progress=False, **JOINERS)
    assert hcb.export(english, tmp_path / "b.gguf")["split"] == "k2-horizon"


@pytest.mark.llama_cpp
def test_the_text_that_a_refusal_names_does_differ(train, llama_tokenize, tmp_path, monkeypatch):
    result = train(preset="compact", digits="left")
    with pytest.raises(hcb.UsageError, match="The closest, superbpe") as refusal:
        hcb.export(result, tmp_path / "a.gguf")
    example = ast.literal_eval(re.search(r"such as ('.*?')[,.] ", str(refusal.value))[1])
    [closest] = [each for each in to_gguf._RUNTIMES if each.name == "superbpe"]
    monkeypatch.setattr(to_gguf, "fitting_runtime", lambda _: closest)
    hcb.export(result, tmp_path / "a.gguf")
    assert llama_tokenize(tmp_path / "a.gguf", example) != result.tokenizer.encode(example).ids


def test_the_command_writes_the_vocabulary_and_gives_the_steps(train, cli, tmp_path):
    result = train(600, **STANDARD, chat="chatml", output=tmp_path / "mine")
    outcome = cli("export", tmp_path / "mine", "--output", tmp_path / "a.gguf")
    assert "'llama-bpe'" in outcome.stdout and "convert_hf_to_gguf.py" in outcome.stdout
    assert "ends generation at <|endoftext|>, <|im_end|>." in outcome.stdout
    stored = stored_in(tmp_path / "a.gguf")
    assert stored["tokens"] == list(map(result.tokenizer.id_to_token, range(600)))
    assert stored["tokens"][stored["eos_token_id"]] == "<|im_end|>"
    assert stored["tokens"][stored["padding_token_id"]] == "<|pad|>"
    assert stored["token_type"].count(gguf.TokenType.CONTROL) == 4
    assert (stored["add_bos_token"], stored["pre"]) == (False, "llama-bpe")
    assert stored["chat_template"] == result.config["chat_template"]
    again = cli("export", tmp_path / "mine", "--format", "gguf", "--output", tmp_path / "a.gguf")
    assert "--overwrite" in again.stderr


@pytest.mark.parametrize(
    ("name", "format", "is_gguf"),
    [
        ("V.GGUF", None, True),
        ("v.bin", "gguf", True),
        ("v.tiktoken", None, False),
        ("v", None, False),
    ],
)
def test_the_suffix_chooses_the_format(name, format, is_gguf, base, tmp_path):
    hcb.export(saved(base, tmp_path / "base"), tmp_path / name, format=format)
    assert (tmp_path / name).read_bytes().startswith(b"GGUF") == is_gguf
    assert (tmp_path / f"{name}.json").exists() != is_gguf


@pytest.mark.parametrize(("name", "format"), [("v.gguf", "tiktoken"), ("v.tiktoken", "gguf")])
def test_a_format_that_contradicts_the_suffix_is_refused(name, format, base, cli, tmp_path):
    folder = saved(base, tmp_path / "base")
    outcome = cli("export", folder, "--format", format, "--output", tmp_path / name)
    assert outcome.code == 1 and f"--format {format} contradicts" in outcome.stderr
    assert list(tmp_path.iterdir()) == [folder]


def test_an_empty_token_is_written_as_unused(tmp_path):
    base = bases.byte_level(["ab"], 257, specials=())
    tokenizer = bases.edited(base, lambda document: document["model"]["vocab"].update({"": 257}))
    tokenizer.add_special_tokens(["</s>"])
    hcb.export(saved(tokenizer, tmp_path / "base"), tmp_path / "a.gguf")
    kinds = stored_in(tmp_path / "a.gguf")["token_type"]
    assert kinds[256:258] == [gguf.TokenType.NORMAL, gguf.TokenType.UNUSED]


@pytest.mark.parametrize(
    "options",
    [
        {**JOINERS, "digits": "right"},
        {"preset": "compact", "digits": "left"},
        {**STANDARD, "digits": "right"},
    ],
)
def test_a_split_that_llama_cpp_lacks_is_refused(options, train, tmp_path):
    with pytest.raises(hcb.UsageError, match="differs on text such as .*The default split fits"):
        hcb.export(train(1000, **options), tmp_path / "a.gguf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [PLAIN, {}])
def test_marks_and_joiners_are_tried_on_a_vocabulary_without_them(options, real_text, tmp_path):
    result = hcb.train(real_text, 1500, split="gpt4-marks", show_progress=False, **options)
    with pytest.raises(hcb.UsageError, match="none of its splits fits"):
        hcb.export(result, tmp_path / "a.gguf")


def test_other_pipelines_are_refused(base, real_text, tmp_path):
    for tokenizer, reason in [
        (bases.edited(base, lambda d: d.update(normalizer={"type": "Lowercase"})), "normalizer"),
        (bases.sentencepiece_style(real_text[:2]), "merges characters"),
        (bases.with_template(base).backend_tokenizer, "puts tokens around"),
        (without_bytes(base, b"\xe4"), "1 of the bytes that ordinary text holds"),
    ]:
        with pytest.raises(hcb.UsageError, match=reason):
            hcb.export(tokenizer, tmp_path / "a.gguf")


@pytest.mark.llama_cpp
def test_nfc_is_refused_since_its_key_does_nothing_for_bpe(base, recent, tmp_path, monkeypatch):
    composing, text = bases.edited(base, lambda _: None), "cafe\u0301"
    composing.normalizer = normalizers.NFC()
    with pytest.raises(hcb.UsageError, match=r"normalizer \(NFC\)"):
        hcb.export(saved(composing, tmp_path / "nfc"), tmp_path / "a.gguf")
    calls = to_gguf.writer_calls(Anatomy(base), {"eos_token": "</s>"})
    with_key = [*calls, ("add_bool", "tokenizer.ggml.normalizer.nfc", True)]
    monkeypatch.setattr(to_gguf, "writer_calls", lambda *_: with_key)
    hcb.export(base, tmp_path / "a.gguf")
    assert stored_in(tmp_path / "a.gguf")["nfc"] is True
    ids = recent(tmp_path / "a.gguf", text).ids
    assert ids == base.encode(text).ids != composing.encode(text).ids


def with_ordinary(tokenizer, *tokens):
    def add(document):
        vocab = document["model"]["vocab"]
        vocab.update({token["content"]: token["id"] for token in document["added_tokens"]})
        vocab.update({token: index for index, token in enumerate(tokens, len(vocab))})

    return bases.edited(tokenizer, add)


@pytest.fixture(scope="module")
def ends_otherwise(real_text):
    return bases.byte_level(real_text[:4], specials=["<stop>"])


@pytest.mark.parametrize("spelling", ["</s>", "<PRE>", "[EOS]", "<|channel|>"])
def test_an_ordinary_token_with_a_control_spelling_is_refused(spelling, ends_otherwise, tmp_path):
    added = bases.edited(ends_otherwise, lambda _: None)
    added.add_tokens([spelling])
    for tokenizer in (with_ordinary(ends_otherwise, spelling), added):
        folder = saved(tokenizer, tmp_path / "base", eos_token="<stop>")
        with pytest.raises(hcb.UsageError, match=f"{re.escape(repr(spelling))} as ordinary text"):
            hcb.export(folder, tmp_path / "a.gguf")
    assert not (tmp_path / "a.gguf").exists()


@pytest.mark.llama_cpp
def test_the_spellings_are_those_of_llama_cpp(clone, ends_otherwise, recent, tmp_path, monkeypatch):
    source = (clone / "src/llama-vocab.cpp").read_text(encoding="utf-8")
    # It looks for two more under a split that the export never chooses.
    theirs = set(re.findall(r't\.first == "(.+?)"', source)) - {"<|user|>", "<|observation|>"}
    assert theirs == CONTROL_SPELLINGS
    monkeypatch.setattr(to_gguf, "CONTROL_SPELLINGS", frozenset())
    runtime = to_gguf.fitting_runtime(Anatomy(ends_otherwise))
    monkeypatch.setattr(to_gguf, "fitting_runtime", lambda _: runtime)
    for spelling in sorted(CONTROL_SPELLINGS):
        tokenizer = with_ordinary(ends_otherwise, spelling)
        folder = saved(tokenizer, tmp_path / "base", eos_token="<stop>")
        hcb.export(folder, tmp_path / "a.gguf", overwrite=True)
        run, index = recent(tmp_path / "a.gguf", spelling), tokenizer.token_to_id(spelling)
        assert run.ids == [index] != tokenizer.encode(spelling).ids
        assert (index in run.ends) == (spelling in END_SPELLINGS), spelling


@pytest.mark.llama_cpp
@pytest.mark.parametrize(
    ("specials", "ends"),
    [
        (["</s>", "<s>"], ["</s>"]),
        (["<|end|>", "<|call|>", "<|return|>"], ["<|call|>", "<|return|>"]),
    ],
)
def test_the_result_names_the_tokens_that_end_generation(
    specials, ends, real_text, recent, tmp_path
):
    options = {"eos_token": "<stop>", "pad_token": "[PAD]", "special_tokens": specials}
    result = hcb.train(real_text, 500, fim=True, show_progress=False, **options)
    named = hcb.export(result, tmp_path / "a.gguf")["end_tokens"]
    assert set(named) == {"<stop>", "[PAD]", *ends}
    assert recent(tmp_path / "a.gguf").ends == set(map(result.tokenizer.token_to_id, named))


@pytest.mark.llama_cpp
@pytest.mark.parametrize(
    "specials", [["</s>", "<|tool_response>"], ["<|end|>", "<|calls|>", "<|flush|>"]]
)
def test_an_end_token_that_would_not_end_is_refused(specials, recent, tmp_path, monkeypatch):
    tokenizer = bases.byte_level(["ab"], 257, specials=specials)
    folder = saved(tokenizer, tmp_path / "base", eos_token=specials[0])
    with pytest.raises(hcb.UsageError, match=f"takes {re.escape(repr(specials[0]))} for text"):
        hcb.export(folder, tmp_path / "a.gguf")
    monkeypatch.setattr(to_gguf, "end_tokens", lambda *_: set(specials))
    hcb.export(folder, tmp_path / "a.gguf")
    assert tokenizer.token_to_id(specials[0]) not in recent(tmp_path / "a.gguf").ends


@pytest.mark.llama_cpp
def test_a_script_that_llama_cpp_does_not_know_needs_compact(recent, tmp_path, monkeypatch):
    *texts, text = prose(0, 20, "".join(map(chr, range(0x10D70, 0x10D7C))))  # Garay

    def agrees(result):
        hcb.export(result, tmp_path / "a.gguf", overwrite=True)
        return recent(tmp_path / "a.gguf", text).ids == result.tokenizer.encode(text).ids

    assert agrees(hcb.train(texts, 600, preset="compact", show_progress=False))
    by_words = hcb.train(texts, 600, show_progress=False)
    with pytest.raises(hcb.UsageError, match=r"U\+10D.*compact"):
        agrees(by_words)
    monkeypatch.setattr(to_gguf, "_check_letters", lambda *_: None)
    assert not agrees(by_words)


def test_a_tokenizer_without_an_end_token_is_refused(base, real_text, tmp_path):
    endless = tmp_path / "endless"
    hcb.train(real_text, 400, eos_token="", output=endless, show_progress=False)
    for tokenizer in (endless, base, saved(base, tmp_path / "base", eos_token="<absent>")):
        with pytest.raises(hcb.UsageError, match="no end token"):
            hcb.export(tokenizer, tmp_path / "a.gguf")
    assert "no end token" in hcb.audit(endless, show_progress=False).checks["llama_cpp"]["reason"]


def test_roles_that_no_file_names_do_not_fall_to_an_ordinary_token(real_text, tmp_path):
    tokenizer = bases.byte_level(real_text[:2], specials=["</s>", "<|endoftext|>"])
    hcb.export(saved(tokenizer, tmp_path / "base"), tmp_path / "a.gguf")
    assert stored_in(tmp_path / "a.gguf")["bos_token_id"] == tokenizer.token_to_id("</s>")
    (tmp_path / "base/tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    hcb.export(tmp_path / "base", tmp_path / "b.gguf")
    assert stored_in(tmp_path / "b.gguf")["eos_token_id"] == tokenizer.token_to_id("<|endoftext|>")


def without_bytes(tokenizer, lacking):
    def remove(document):
        kept = [each for each in document["model"]["vocab"] if each not in set(spell(lacking))]
        document["model"]["vocab"] = {token: index for index, token in enumerate(kept)}

    return bases.edited(tokenizer, remove)


@pytest.fixture
def convert(clone, tmp_path):
    """Runs the export's command on a small random Llama, saved beside the tokenizer."""
    pytest.importorskip("torch")
    from transformers import LlamaConfig, LlamaForCausalLM

    def run(folder, rows):
        written = hcb.export(folder, tmp_path / "vocab.gguf")
        shape = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
        config = LlamaConfig(vocab_size=rows, num_hidden_layers=1, **shape)
        LlamaForCausalLM(config).save_pretrained(folder)
        own = {"python": sys.executable, "MODEL_DIR": folder, "model.gguf": tmp_path / "model.gguf"}
        command = [own.get(word, word) for word in shlex.split(written["converter_command"])]
        done = subprocess.run(command, cwd=clone, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        return own["model.gguf"], written

    return run


@pytest.mark.torch
@pytest.mark.llama_cpp
# The converter takes these sizes for Granite's and Code Llama's vocabularies.
@pytest.mark.parametrize(("rows", "add_bos"), [(49_152, True), (32_016, False)])
def test_a_converted_model_keeps_its_special_tokens(
    rows, add_bos, real_text, convert, recent, llama_tokenize, tmp_path
):
    folder, text = tmp_path / "model", "a != b " + real_text[-1]
    options = {"add_bos": add_bos, "output": folder}
    tokenizer = hcb.train(real_text, 1000, show_progress=False, **options).tokenizer
    model, _ = convert(folder, rows)
    ids, end = tokenizer.encode(text).ids, tokenizer.token_to_id("<|endoftext|>")
    assert (ids[0] == end) == add_bos
    assert recent(model, text) == (ids, {end}, text)
    assert llama_tokenize(model, text) == ids


@pytest.mark.torch
@pytest.mark.llama_cpp
def test_an_extended_base_that_lacks_rare_bytes_is_converted(
    real_text, convert, recent, llama_tokenize, tmp_path
):
    """As SmolLM2, whose split this is too."""

    def split_digits(document):
        steps = [{"type": "Digits", "individual_digits": True}, document["pre_tokenizer"]]
        document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}

    whole = bases.edited(bases.byte_level(real_text[:4]), split_digits)
    base = saved(without_bytes(whole, b"\x04\x06\x13\x1d\xc0\xf1\xff"), tmp_path / "base")
    chinese, folder = prose(0, 9, "的一是不了人我在"), tmp_path / "model"
    tokenizer = hcb.extend(base, chinese[1:], 100, output=folder, show_progress=False).tokenizer
    model, written = convert(folder, 768)
    assert written["split"] == "smollm" and "control" in written["exceptions"]
    text = f"{chinese[0]} a\x04b , {real_text[-1]}"
    ids = tokenizer.encode(text).ids
    assert recent(model, text) == (ids, {tokenizer.token_to_id("</s>")}, text.replace("\x04", ""))
    assert llama_tokenize(model, text) == ids
