from pathlib import Path
from typing import Annotated

from typer import Argument

from hf_compress_bpe.cli.hub_options import CreatePr, Private, Repo, Revision, Token
from hf_compress_bpe.cli.options import AsJson, print_result


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A saved tokenizer.")],
    repo_id: Repo,
    private: Private = False,
    revision: Revision = None,
    create_pr: CreatePr = False,
    token: Token = None,
    as_json: AsJson = False,
) -> None:
    """Upload a tokenizer and its model card to the Hugging Face Hub."""
    from hf_compress_bpe.hub.push import push

    url = push(
        folder,
        repo_id,
        private=private or None,
        revision=revision,
        create_pr=create_pr,
        token=token,
    )
    print_result(url, {"commit_url": url}, as_json=as_json)
