from dataclasses import replace
from typing import Annotated, Any, cast

from typer import Argument

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.arguments import Repo
from hf_compress_bpe.cli.flag import Printed, switch, takes
from hf_compress_bpe.cli.train_flags import PUSHING, of_train
from hf_compress_bpe.scores.settings import MetricName

_FLAGS = of_train(PUSHING)
_FLAGS["private"] = replace(_FLAGS["private"], help="Create the Space as private.")


@takes(overwrite=switch("Replace another app in the Space."), **_FLAGS)
def command(
    name: Annotated[str, Argument(metavar="METRIC", help="A metric, such as unigram_entropy.")],
    repo_id: Repo,
    **keywords: Any,
) -> Printed:
    """Publish a metric as a Space, for evaluate.load("OWNER/NAME")."""
    url = hcb.push_metric(cast(MetricName, name), repo_id, **keywords)
    return url, {"commit_url": url}
