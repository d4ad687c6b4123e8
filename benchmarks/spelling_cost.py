"""What shared spelling adds to a training step of a Llama with 12 layers of width 768.

A step is a forward and a backward pass over --windows windows of 512 tokens, and AdamW's update.
The tokenizer is `standard` on `web`, at 32,768 tokens. The plain model and the one that shares take
turns, and the medians are compared. The added time does not depend on the batch, so its share
falls as the batch grows.
"""

import time
from statistics import median

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import hf_compress_bpe as hcb
from benchmarks.harness import argument_parser, print_table

VOCAB_SIZE, CONTEXT = 32768, 512
SIZES = {"hidden_size": 768, "intermediate_size": 2048, "num_attention_heads": 12}


def stepper(tokenizer, batch: torch.Tensor, *, tied: bool):
    config = LlamaConfig(
        vocab_size=VOCAB_SIZE, num_hidden_layers=12, tie_word_embeddings=tied, **SIZES
    )
    model = LlamaForCausalLM(config).to(batch.device)
    if tokenizer:
        hcb.share_spelling(model, tokenizer)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step(windows: int = len(batch)) -> float:
        started, ids = time.perf_counter(), batch[:windows]
        loss = model(input_ids=ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # It waits for a GPU.
        return time.perf_counter() - started

    step(windows=1)  # The first step makes the optimizer's state.
    return step


def rows(tokenizer, batch: torch.Tensor, rounds: int):
    for tied in (True, False):
        steps = [stepper(each, batch, tied=tied) for each in (None, tokenizer)]
        turns = [[step() for step in steps] for _ in range(rounds)]
        plain, shared = map(median, zip(*turns, strict=True))
        figures = f"{plain:.2f}", f"{shared:.2f}", f"{shared / plain - 1:+.1%}"
        yield ["tied" if tied else "untied", *figures]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--windows", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    tokenizer = hcb.train(arguments.corpora / "web.train.jsonl.xz", VOCAB_SIZE, show_progress=False)
    batch = torch.randint(VOCAB_SIZE, (arguments.windows, CONTEXT), device=arguments.device)
    header = ["Embeddings", "Plain step, seconds", "With shared spelling", "Change"]
    print_table(header, rows(tokenizer, batch, arguments.rounds))


if __name__ == "__main__":
    main()
