"""Speed and memory of the metrics for entropy, against the Counter reference.

It computes H1 to H5 of 10M GPT-2 ids from prose. Seconds leave out imports, but memory is the peak
of the whole process, which for the module includes `evaluate`.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import argument_parser, print_table, read_corpus, run_process

ORDERS = [1, 2, 3, 4, 5]
TOKENIZER = "openai-community/gpt2"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--ids", type=int, default=10_000_000)
    parser.add_argument("--only", choices=["entropy", "scale"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        time_entropy(arguments.corpora, arguments.ids, Path(folder), arguments.only)


def time_entropy(corpora: Path, count: int, folder: Path, only: str | None) -> None:
    ids, lengths = tokenized(read_corpus(corpora, "prose", "train", 5 * count), count)
    small, large = folder / "small.npz", folder / "large.npz"
    jobs = []
    if only != "scale":
        np.savez(small, ids=ids, lengths=lengths)
        jobs += [(method, small, len(ids)) for method in ("counter", "sorted", "metric")]
    if only != "entropy":
        # Ten copies: every n-gram repeats, so none can be dropped early. That is the worst case.
        np.savez(large, ids=np.tile(ids, 10), lengths=np.tile(lengths, 10))
        jobs.append(("metric", large, 10 * len(ids)))
    rows, expected = [], None
    for method, file, size in jobs:
        run = run_process([sys.executable, "-m", "benchmarks.metrics", "--child", method, file])
        if not run.succeeded:
            sys.exit(run.output)
        seconds, entropies = json.loads(run.output.splitlines()[-1])
        expected = expected or entropies
        np.testing.assert_allclose(entropies, expected, atol=1e-6)
        rows.append([method, f"{size:,}", f"{seconds:.2f}", f"{run.peak_megabytes:.0f}"])
    print_table(["H1 to H5", "Ids", "Seconds", "Peak MB of the process"], rows)


def tokenized(texts: list[str], count: int) -> tuple[np.ndarray, np.ndarray]:
    from hf_compress_bpe.scores.options import MetricSettings
    from hf_compress_bpe.scores.scoring import Scorer
    from hf_compress_bpe.tokenizer.encoders import load_encoder

    scorer = Scorer(["conditional_entropy"], MetricSettings())
    stats = scorer.add_documents(texts, load_encoder(TOKENIZER), None)
    return stats.ids[:count], np.diff(np.minimum(stats.lengths.cumsum(), count), prepend=0)


def run_child(method: str, file: str) -> None:
    import hf_compress_bpe as hcb
    from hf_compress_bpe.scores.ngrams import count_orders
    from tests.support.reference_metrics import conditional_entropy

    with np.load(file) as arrays:
        ids, lengths = arrays["ids"], arrays["lengths"]
    if method == "counter":
        shared = list(range(int(ids.max()) + 1))  # one object for each id, to be fair to it
        documents = [[shared[i] for i in row.tolist()] for row in np.split(ids, lengths.cumsum())]
    elif method == "metric":  # through evaluate, with the shuffled and held-out estimates too
        metric = hcb.load_metric("conditional_entropy")
    started = time.perf_counter()
    if method == "counter":
        entropies = [conditional_entropy(documents, order) for order in ORDERS]
    elif method == "sorted":
        entropies = [count.entropy for count in count_orders(ids, lengths, ORDERS).values()]
    else:
        scores = metric.compute(data=np.split(ids, lengths.cumsum()), orders=ORDERS)
        entropies = list(scores["conditional_entropy"].values())
    print(json.dumps([time.perf_counter() - started, entropies]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        run_child(*sys.argv[2:])
    else:
        main()
