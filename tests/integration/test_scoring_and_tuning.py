"""The presets in lm-evaluation-harness and TRL themselves."""

import json

import pytest

import hf_compress_bpe as hcb
from tests.support import chats
from tests.support.corpora import prose

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
pytest.importorskip("lm_eval")
trl = pytest.importorskip("trl")

from datasets import Dataset  # noqa: E402
from lm_eval.api.instance import Instance  # noqa: E402
from lm_eval.models.huggingface import HFLM  # noqa: E402
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM  # noqa: E402

ANSWERS = [f"Question: which?\nAnswer: {letter}\n" for letter in "ABCD"]
TEXTS = [text + "\n" + "".join(ANSWERS) * 3 for text in prose(0)]
PRESETS = [{}, {"preset": "unigram"}, {"preset": "compact"}]
# Its superwords run on past the end of a prompt.
UNSAFE = {"preset": "classic", "superwords": 0.3, "superword_span": "line", "skip_repeats": False}
each_preset = pytest.mark.parametrize("preset", PRESETS, ids=["default", "unigram", "compact"])


def prompts_and_continuations():
    text = prose(1, 1)[0]
    ends = [at + 1 for at in range(40, 1500) if text[at] in ":.?!" and text[at + 1] == " "]
    cut = [(text[at - 40 : at], " " + text[at:].split()[0]) for at in ends]
    return [*cut, *(("Question: which?\nAnswer:", f" {letter}") for letter in "ABCD")]


def tokenizer_and_model(folder, **options):
    hcb.train(TEXTS, 1500, output=folder, **options)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=1500, num_hidden_layers=1, initializer_range=0.5, **sizes)
    return tokenizer, LlamaForCausalLM(config).eval()


def scored_by_harness(tokenizer, model, pairs):
    harness = HFLM(model, tokenizer=tokenizer, device="cpu", batch_size=4)
    requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
    return [score for score, _ in harness.loglikelihood(requests, disable_tqdm=True)]


@pytest.mark.parametrize("options", [{}, {"add_bos": True}])
@each_preset
def test_the_harness_scores_exactly_the_continuation(preset, options, tmp_path):
    tokenizer, model = tokenizer_and_model(tmp_path, **preset, **options)
    pairs, expected = prompts_and_continuations(), []
    for prompt, continuation in pairs:
        before = tokenizer(prompt).input_ids
        after = tokenizer(continuation, add_special_tokens=False).input_ids
        with torch.no_grad():
            scores = model(torch.tensor([before + after])).logits[0].log_softmax(-1)
        expected.append(sum(scores[at, i].item() for at, i in enumerate(after, len(before) - 1)))
    assert len(pairs) > 20
    assert scored_by_harness(tokenizer, model, pairs) == pytest.approx(expected, abs=1e-3)


def test_superwords_that_span_a_line_crash_the_harness(tmp_path):
    with pytest.raises(AssertionError):
        scored_by_harness(*tokenizer_and_model(tmp_path, **UNSAFE), prompts_and_continuations())


def learned_texts(tokenizer, model, rows, folder, **options):
    """For each row, the text whose tokens count in the loss."""
    config = trl.SFTConfig(str(folder), use_cpu=True, bf16=False, report_to="none", **options)
    data = Dataset.from_list(rows)
    trainer = trl.SFTTrainer(model, config, train_dataset=data, processing_class=tokenizer)
    labels = trainer.data_collator(list(trainer.train_dataset))["labels"]
    return [tokenizer.decode(row[row != -100]) for row in labels]


@pytest.mark.parametrize("options", [*PRESETS, UNSAFE])
def test_trl_masks_exactly_the_prompt(options, tmp_path):
    tokenizer, model = tokenizer_and_model(tmp_path / "tokenizer", **options)
    pairs = prompts_and_continuations()
    rows = [{"prompt": prompt, "completion": completion} for prompt, completion in pairs]
    expected = [completion + tokenizer.eos_token for _, completion in pairs]
    assert (learned_texts(tokenizer, model, rows, tmp_path) == expected) == (options != UNSAFE)


@pytest.mark.parametrize("options", [{}, {"add_bos": True}])
@each_preset
def test_trl_learns_the_assistants_turns_alone(preset, options, tmp_path):
    tokenizer, model = tokenizer_and_model(tmp_path / "t", **preset, chat="chatml", **options)
    roles, rows, expected = ["system", "user", "assistant", "user", "assistant"], [], []
    for number, text in enumerate(prose(2, 6)):
        turns = [text[at * 50 : at * 50 + 20 + number * 3].lstrip("\n") for at in range(5)]
        turns = [{"role": role, "content": turn} for role, turn in zip(roles, turns, strict=True)]
        rows.append({"messages": turns})
        expected.append("".join(turn["content"] + "<|im_end|>" for turn in turns[2::2]))
    assert learned_texts(tokenizer, model, rows, tmp_path, assistant_only_loss=True) == expected


@each_preset
def test_trl_learns_the_calls_and_not_their_results(preset, tmp_path):
    tokenizer, model = tokenizer_and_model(tmp_path / "t", **preset, chat="chatml")
    # A column of a data set has one type.
    chat = [turn | {"content": turn["content"] and str(turn["content"])} for turn in chats.CHAT]
    rows = [{"messages": chat, "tools": json.dumps(chats.TOOLS)}]
    learned = learned_texts(tokenizer, model, rows, tmp_path, assistant_only_loss=True)
    assert learned == [chats.REPLY + "Yes.<|im_end|>"]
    assert trl.chat_template_utils.supports_tool_calling(tokenizer)
    assert trl.chat_template_utils.is_chat_template_prefix_preserving(tokenizer)
