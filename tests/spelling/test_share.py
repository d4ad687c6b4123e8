"""`share_spelling` with transformers' models and its Trainer."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import hf_compress_bpe as hcb

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")

import transformers  # noqa: E402
from safetensors.torch import load_file  # noqa: E402
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments  # noqa: E402

from hf_compress_bpe.spelling.features import features_of  # noqa: E402
from hf_compress_bpe.spelling.rows import is_noise  # noqa: E402
from hf_compress_bpe.tokenizer.encoders import load_encoder  # noqa: E402
from tests.support import bases  # noqa: E402

SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
STORED = Path(__file__).parents[1] / "stored/data/shared-spelling-1.safetensors"
either_tie = pytest.mark.parametrize("tied", [True, False], ids=["tied", "untied"])


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def tokenizer(real_text):
    return hcb.train(real_text[:8], 500, preset="unigram", show_progress=False).to_transformers()


@pytest.fixture(scope="module")
def ids(tokenizer, real_text):
    return torch.tensor(tokenizer.encode(real_text[0])[: 32 * 16]).view(32, 16)


def llama(tied=False, rows=512, seed=0, **sizes):
    torch.manual_seed(seed)
    config = transformers.LlamaConfig(
        vocab_size=rows, num_hidden_layers=1, tie_word_embeddings=tied, **SIZES | sizes
    )
    return transformers.LlamaForCausalLM(config)


def fit(model, ids, steps=3):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for _ in range(steps):
        model(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.eval()


def logits(model, ids):
    return model.eval()(input_ids=ids, labels=ids).logits.detach()


def test_a_row_is_its_own_plus_its_features_over_the_root_of_their_number(tokenizer):
    hcb.share_spelling(model := llama(), tokenizer)
    features, bounds = features_of(load_encoder(tokenizer), 512)
    for module in (model.get_input_embeddings(), model.get_output_embeddings()):
        own, shared = module.parameters()
        for row in range(512):
            parts = [own[row], *shared[features[bounds[row] : bounds[row + 1]]]]
            torch.testing.assert_close(module.weight[row], sum(parts) / len(parts) ** 0.5)
        assert module.weight.std().item() == pytest.approx(0.02, rel=0.1)


def test_a_token_learns_from_one_that_is_spelled_like_it(tokenizer):
    hcb.share_spelling(model := llama(), tokenizer)
    seen, alike, other = tokenizer.convert_tokens_to_ids(["Ġthe", "e", "("])
    before = model.get_input_embeddings().weight.detach()
    model(torch.tensor([[seen]])).logits.square().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    moved = (model.get_input_embeddings().weight != before).any(1)
    assert moved[[seen, alike, other]].tolist() == [True, True, False]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@either_tie
def test_the_folded_model_is_plain_and_gives_the_same_logits(tokenizer, ids, tied, dtype, tmp_path):
    model, plain = llama(tied).to(dtype), llama(tied)
    sharing = hcb.share_spelling(model, tokenizer)
    start = model(input_ids=ids, labels=ids).loss.item()
    expected = logits(fit(model, ids), ids)
    assert model(input_ids=ids, labels=ids).loss.item() < start - 0.1
    assert sharing.fold() is model is sharing.fold()
    assert torch.equal(logits(model, ids), expected)
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == tied
    assert list(map(type, model.modules())) == list(map(type, plain.modules()))
    assert list(model.state_dict()) == list(plain.state_dict())
    model.save_pretrained(tmp_path)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=dtype)
    loaded.model.rotary_emb.to(dtype)  # as `to` did above
    assert torch.equal(logits(loaded, ids), expected)


@pytest.mark.parametrize("kind", ["gpt2", "gemma", "bert", "t5"])
def test_other_architectures_and_tokenizers(kind, real_text, ids):
    tokenizer = bases.sentencepiece_style(real_text[:4], 500)
    t5 = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "decoder_start_token_id": 0}
    sizes = {"num_hidden_layers": 1, "num_key_value_heads": 2, "head_dim": 8, **SIZES}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=512, **t5 if kind == "t5" else sizes
    )
    auto = {"bert": transformers.AutoModelForMaskedLM, "t5": transformers.AutoModelForSeq2SeqLM}
    model = auto.get(kind, AutoModelForCausalLM).from_config(config)
    count = len(list(model.parameters()))
    sharing = hcb.share_spelling(model, tokenizer)
    assert len(list(model.parameters())) == count + 1
    expected = logits(fit(model, ids), ids)
    assert torch.equal(logits(sharing.fold(), ids), expected)


@either_tie
def test_a_trained_model_keeps_what_it_has_learned(tokenizer, ids, tied):
    model = fit(llama(tied), ids, steps=10)
    expected = logits(model, ids)
    hcb.share_spelling(model, tokenizer)
    torch.testing.assert_close(logits(model, ids), expected)


@pytest.mark.parametrize("shape", [(260, 8), (300, 1024), (50_000, 64)])
def test_every_usual_start_is_taken_for_noise(shape):
    for start in (
        torch.nn.init.normal_,
        torch.nn.init.trunc_normal_,
        torch.nn.init.xavier_uniform_,
    ):
        torch.manual_seed(0)
        assert is_noise(start(torch.empty(shape)).bfloat16())


def trained_by_trainer(model, ids, folder, **options):
    arguments = TrainingArguments(
        str(folder), max_steps=6, save_steps=3, learning_rate=0.01, use_cpu=True, report_to="none"
    )
    rows = [{"input_ids": row, "labels": row} for row in ids.tolist()]
    Trainer(model, arguments, train_dataset=rows).train(**options)
    return model


@either_tie
def test_a_checkpoint_resumes_and_also_opens_as_a_plain_model(tokenizer, ids, tied, tmp_path):
    first, second = (hcb.share_spelling(llama(tied, seed=seed), tokenizer) for seed in (0, 1))
    expected = logits(trained_by_trainer(first.model, ids, tmp_path / "a"), ids)
    halfway = str(tmp_path / "a/checkpoint-3")
    trained_by_trainer(second.model, ids, tmp_path / "b", resume_from_checkpoint=halfway)
    assert torch.equal(logits(second.fold(), ids), expected)
    plain = AutoModelForCausalLM.from_pretrained(tmp_path / "a/checkpoint-6")
    assert torch.equal(logits(plain, ids), expected)
    assert (plain.lm_head.weight is plain.model.embed_tokens.weight) == tied


@either_tie
def test_state_dicts_and_copies(tokenizer, ids, tied):
    plain, shared = fit(llama(tied, seed=1), ids), hcb.share_spelling(llama(tied), tokenizer).model
    twin, before = copy.deepcopy(shared), logits(shared, ids)
    shared.load_state_dict(plain.state_dict())
    torch.testing.assert_close(logits(shared, ids), logits(plain, ids))
    assert torch.equal(logits(twin, ids), before)
    shared.load_state_dict(twin.state_dict())
    assert torch.equal(logits(shared, ids), before)


@either_tie
def test_a_copy_is_folded_by_itself(tokenizer, ids, tied):
    sharing = hcb.share_spelling(model := llama(tied), tokenizer)
    expected, best = logits(model, ids), copy.deepcopy(model)
    assert hcb.share_spelling(model, tokenizer) is sharing
    for each in (copy.deepcopy(sharing), sharing, hcb.share_spelling(best, tokenizer)):
        assert torch.equal(logits(each.model, ids), expected)
        assert "model.embed_tokens.parametrizations.weight.original" in each.model.state_dict()
        folded = pickle.loads(pickle.dumps(each.fold()))
        assert torch.equal(logits(folded, ids), expected)
        assert list(folded.state_dict()) == list(llama(tied).state_dict())


@either_tie
def test_tying_changes_nothing_and_resizing_waits_for_the_fold(tokenizer, ids, tied):
    sharing = hcb.share_spelling(model := llama(tied), tokenizer)
    expected = logits(model, ids)
    model.tie_weights()
    with pytest.raises(hcb.UsageError, match="after fold"):
        model.resize_token_embeddings(520)
    assert torch.equal(logits(model, ids), expected)
    sharing.fold().resize_token_embeddings(520, mean_resizing=False)
    assert logits(model, ids).shape[-1] == 520


def test_a_stored_checkpoint_still_opens():
    """Of a tied model, for the tokenizer of single bytes."""
    state, ids = load_file(STORED), torch.arange(256).view(8, 32)
    model, plain = (llama(True, 258, hidden_size=4, intermediate_size=4) for _ in range(2))
    hcb.share_spelling(model, hcb.train(["a"], 258, show_progress=False))
    model.load_state_dict(state)
    plain.load_state_dict(state, strict=False)
    torch.testing.assert_close(logits(model, ids), logits(plain, ids))


def test_trl_trains_the_sums(tokenizer, real_text, tmp_path):
    """Its loss reads the output layer's weight, and does not call the layer."""
    trl = pytest.importorskip("trl")
    from datasets import Dataset

    sharing = hcb.share_spelling(model := llama(), tokenizer)
    before = [each.clone() for each in model.lm_head.parameters()]
    options = {"use_cpu": True, "bf16": False, "report_to": "none", "max_length": 32}
    config = trl.SFTConfig(str(tmp_path), max_steps=2, **options)
    data = Dataset.from_dict({"text": real_text[:8]})
    trl.SFTTrainer(model, config, train_dataset=data, processing_class=tokenizer).train()
    assert not any(map(torch.equal, before, model.lm_head.parameters()))
    assert len(list(sharing.fold().lm_head.parameters())) == 1


@either_tie
def test_it_compiles_into_one_graph(tokenizer, ids, tied):
    eager, compiled = (hcb.share_spelling(llama(tied), tokenizer) for _ in range(2))
    fit(eager.model, ids)
    wrapped = torch.compile(compiled.model, backend="aot_eager", fullgraph=True)
    wrapped.load_state_dict(fit(wrapped, ids).state_dict())
    torch.testing.assert_close(logits(compiled.fold(), ids), logits(eager.fold(), ids))


DDP = """
import sys, torch, hf_compress_bpe as hcb
from tests.spelling.test_share import fit, llama
rank, folder = int(sys.argv[1]), sys.argv[2]
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=2)
for tied in (True, False):
    sharing = hcb.share_spelling(llama(tied, seed=rank), folder)
    ids = torch.load(f"{folder}/ids.pt")[rank::2]
    fit(torch.nn.parallel.DistributedDataParallel(sharing.model), ids)
    torch.save(sharing.fold().state_dict(), f"{folder}/{tied}-{rank}.pt")
torch.distributed.destroy_process_group()
"""


def test_two_processes_of_ddp_train_what_one_does(tokenizer, ids, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    tokenizer.save_pretrained(tmp_path)
    torch.save(ids, tmp_path / "ids.pt")
    root = Path(__file__).parents[2]
    ranks = [subprocess.Popen([sys.executable, "-c", DDP, r, tmp_path], cwd=root) for r in "01"]
    assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    for tied in (True, False):
        sharing = hcb.share_spelling(llama(tied), tokenizer)
        fit(sharing.model, ids)
        for rank in "01":
            found = torch.load(tmp_path / f"{tied}-{rank}.pt")
            torch.testing.assert_close(found, sharing.fold().state_dict(), atol=1e-3, rtol=0)


def test_refusals_leave_the_model_as_it_was(tokenizer):
    with torch.device("meta"):
        outline = llama()
    refused = {
        "vocab_size=500": llama(rows=400),
        "before you wrap or compile": torch.compile(llama(), backend="eager"),
        "meta device": outline,
        "needs a transformers model": torch.nn.Linear(2, 2),
    }
    for message, model in refused.items():
        names = list(model.state_dict())
        with pytest.raises(hcb.UsageError, match=message):
            hcb.share_spelling(model, tokenizer)
        assert list(model.state_dict()) == names
