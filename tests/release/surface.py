"""The public objects, by the names under which their members are stored."""

from functools import partial

import hf_compress_bpe as hcb
from hf_compress_bpe import studies
from tests.release import cases


def modules():
    from hf_compress_bpe import datatrove

    return {"hf_compress_bpe": hcb, "studies": studies, "datatrove": datatrove}


def _count_words():
    return modules()["datatrove"].CountWords("out")


# Users get results from calls and never build them, so those constructors are not held.
INSTANCES = {
    "result of train": partial(cases.train, None, vocab_size=300),
    "result of extend": partial(cases.extend, None),
    "result of shrink": partial(cases.shrink, None),
    "result of a study": partial(cases.size_study, [300]),
    "CompressionBpeTrainer": lambda: hcb.CompressionBpeTrainer(),
    "CountWords": _count_words,
    **{name: partial(hcb.load_metric, name, cache_dir="cache") for name in cases.METRICS},
}
