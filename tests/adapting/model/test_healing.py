import random

import pytest

import hf_compress_bpe as hcb
from hf_compress_bpe.adapting.model.healing import back_up
from tests.support import bases


@pytest.fixture(scope="module", params=["superwords", "sentencepiece"])
def tokenizer(request, real_text):
    texts = [*real_text[:6], "річка камінь\n" * 200]
    if request.param == "superwords":
        return bases.with_template(bases.byte_level(texts, 1200, r"[^\n]+\n*|\n+"))
    return bases.with_template(bases.sentencepiece_style(texts))


def cut_lines(real_text, count):
    rng = random.Random(0)
    lines = [line for line in real_text[1].splitlines() if len(line) > 20]
    lines = [*rng.sample(lines, count), *["річка камінь 川の石"] * 10]
    return [(line, line[: rng.randrange(1, len(line))]) for line in lines]


def test_every_allowed_path_spells_the_prompt(tokenizer, real_text):
    rng = random.Random(1)
    for _, prompt in cut_lines(real_text, 60):
        kept, constraint = back_up(tokenizer, prompt)
        assert kept == tokenizer(prompt)["input_ids"][: len(kept)]
        generated = []
        while (allowed := constraint.allowed(generated)) is not None:
            generated.append(rng.choice(allowed))
        assert tokenizer.decode(kept + generated, skip_special_tokens=True).startswith(prompt)


def test_the_ids_of_the_whole_line_are_nearly_always_a_path(tokenizer, real_text):
    def is_path(ids, kept, constraint):
        rest = ids[len(kept) :]
        steps = [constraint.allowed(rest[:at]) for at in range(len(rest))]
        return ids[: len(kept)] == kept and all(
            allowed is None or token in allowed for token, allowed in zip(rest, steps, strict=True)
        )

    cases = cut_lines(real_text, 90)
    healed = unhealed = 0
    for line, prompt in cases:
        ids, prompt_ids = tokenizer(line)["input_ids"], tokenizer(prompt)["input_ids"]
        healed += is_path(ids, *back_up(tokenizer, prompt))
        unhealed += ids[: len(prompt_ids)] == prompt_ids
    assert healed >= 0.97 * len(cases)
    assert unhealed < 0.7 * len(cases)


def test_added_tokens_are_never_removed_or_offered(tokenizer):
    ids = tokenizer("return</s>")["input_ids"]
    kept, constraint = back_up(tokenizer, ids)
    assert (kept, constraint.allowed([])) == (ids, None)
    allowed = back_up(tokenizer, "a <")[1].allowed([]) or []
    assert not set(allowed) & set(tokenizer.added_tokens_decoder)


def test_a_prompt_of_one_token_starts_from_the_document_boundary():
    from transformers import PreTrainedTokenizerFast

    backend = bases.byte_level(["river"] * 9)
    with_end = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
    kept, constraint = back_up(with_end, "r")
    assert kept == [with_end.eos_token_id]
    assert backend.token_to_id("river") in constraint.allowed([])
    without = PreTrainedTokenizerFast(tokenizer_object=backend)
    assert back_up(without, "r")[0] == [backend.token_to_id("r")]
    with pytest.raises(hcb.UsageError, match="empty"):
        back_up(without, "")


@pytest.mark.parametrize("prompt", [["two", "prompts"], None, "\ud83d", [[1, 2]]])
def test_bad_prompts(tokenizer, prompt):
    with pytest.raises(hcb.UsageError, match="one valid string"):
        back_up(tokenizer, prompt)


@pytest.mark.torch
@pytest.mark.parametrize(
    "options",
    [{}, {"do_sample": True, "top_k": 3, "num_return_sequences": 3}, {"num_beams": 3}],
)
def test_generate(tokenizer, options):
    torch = pytest.importorskip("torch")
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    ends = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1, **ends)
    model = GPT2LMHeadModel(config).eval()
    for prompt in ("raise errors.HeaderParseErr", "x = річка камі"):
        output = model.generate(**hcb.heal_prompt(tokenizer, prompt), max_new_tokens=25, **options)
        for text in tokenizer.batch_decode(output, skip_special_tokens=True):
            assert text.startswith(prompt)


def scripted_model(tokenizer, script):
    """A model, and a processor under which it writes as much of `script` at a time as it may."""
    torch = pytest.importorskip("torch")
    from transformers import GPT2Config, GPT2LMHeadModel

    ends = {"bos_token_id": tokenizer.eos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1, **ends)
    texts = [tokenizer.decode([index]) for index in range(len(tokenizer))]

    def follow(input_ids, scores):
        rests = [script[len(text) :] for text in tokenizer.batch_decode(input_ids, True)]
        fit = [[len(text) if rest.startswith(text) else -99 for text in texts] for rest in rests]
        return torch.tensor(fit) - 20.0

    return GPT2LMHeadModel(config).eval(), follow


@pytest.mark.torch
@pytest.mark.parametrize("options", [{}, {"num_beams": 2}])
@pytest.mark.parametrize(
    ("stop", "expected"),
    [
        ("\n", {"- eggs\n": "- eggs\n  tea\n\n", "- eggs\n  tea\n": "- eggs\n  tea\n\n"}),
        ("gs", {"- eggs": "- eggs\n  tea\n\nfigs", "- egg": "- eggs"}),
        ("s\n", {"- eggs": "- eggs\n  "}),
    ],
)
def test_only_a_stop_string_that_ends_after_the_prompt_stops(stop, expected, options):
    from transformers import PreTrainedTokenizerFast

    words = ["eggs", "eggshell", "\n  ", "\n\n", "figs"]
    backend = bases.byte_level(words, 300, r"[\s\S]+")
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
    model, follow = scripted_model(tokenizer, "- eggs\n  tea\n\nfigs and so on")
    inputs = hcb.heal_prompt(tokenizer, list(expected), stop_strings=[stop])
    inputs["logits_processor"].insert(0, follow)
    output = model.generate(**inputs, max_new_tokens=12, **options)
    assert tokenizer.batch_decode(output, skip_special_tokens=True) == list(expected.values())


@pytest.mark.torch
def test_stop_strings_that_generate_would_look_for_in_the_prompt_are_refused(tokenizer):
    model, _ = scripted_model(tokenizer, "")
    inputs = hcb.heal_prompt(tokenizer, "- eggs\n")
    with pytest.raises(TypeError, match="tokenizer"):
        model.generate(**inputs, stop_strings=["\n"], tokenizer=tokenizer, max_new_tokens=9)
    model.generation_config.stop_strings = ["\n"]
    with pytest.raises(ValueError, match="stop strings"):
        model.generate(**inputs, max_new_tokens=9)
    inputs = hcb.heal_prompt(tokenizer, "- eggs\n", stop_strings="\n")
    output = model.generate(**inputs, stop_strings=None, max_new_tokens=9)
    assert tokenizer.decode(output[0], skip_special_tokens=True).startswith("- eggs\n")


@pytest.mark.torch
@pytest.mark.parametrize("options", [{}, {"num_beams": 2, "num_return_sequences": 2}])
def test_a_batch_gives_what_each_prompt_gives_alone(tokenizer, options):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model, _ = scripted_model(tokenizer, "")

    def complete(prompt):
        output = model.generate(**hcb.heal_prompt(tokenizer, prompt), max_new_tokens=8, **options)
        return tokenizer.batch_decode(output, skip_special_tokens=True)

    prompts = ["raise errors.HeaderParseErr", "impo", "return</s>"]
    ids = tokenizer(prompts)["input_ids"]
    alone = [text for each in ids for text in complete(torch.tensor(each))]
    assert complete(prompts) == complete(ids) == alone
    with pytest.raises(hcb.UsageError, match="one valid string"):
        complete(tokenizer(prompts))


@pytest.mark.torch
def test_distilgpt2_finishes_the_word(download):
    pytest.importorskip("torch")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder = download("distilbert/distilgpt2", "config.json", "tokenizer.json", "model.safetensors")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    prompt = "The president of the United Sta"

    def complete(arguments):
        return tokenizer.decode(model.generate(**arguments, max_new_tokens=4)[0])

    assert "United States" in complete(hcb.heal_prompt(tokenizer, prompt))
    assert "United States" not in complete(tokenizer(prompt, return_tensors="pt"))
