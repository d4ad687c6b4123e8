from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import hf_compress_bpe as hcb
from hf_compress_bpe.cli.arguments import Repo
from hf_compress_bpe.cli.flag import Printed, switch, takes
from hf_compress_bpe.cli.train_flags import PUSHING, of_train


@takes(
    overwrite=switch("Replace a model in the repository, or change what its ids mean."),
    **of_train(PUSHING, "allow_private_tokens"),
)
def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A saved tokenizer or adapted model.")],
    repo_id: Repo,
    **keywords: Any,
) -> Printed:
    """Upload a tokenizer and its model card to the Hugging Face Hub."""
    url = hcb.push(folder, repo_id, **keywords)
    return url, {"commit_url": url}
