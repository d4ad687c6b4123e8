from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_compress_bpe.cli.options import AsJson, print_result

Repo = Annotated[str, Argument(metavar="REPO", help="OWNER/NAME, or NAME in your own account.")]
Private = Annotated[bool, Option("--private", help="Create the repository as private.")]
Revision = Annotated[
    str | None, Option(metavar="BRANCH", help="The branch to commit to. [default: main]")
]
CreatePr = Annotated[bool, Option("--create-pr", help="Open a pull request with the commit.")]
Token = Annotated[
    str | None,
    Option("--token", metavar="TOKEN", help="A write token. [default: HF_TOKEN, or your login]"),
]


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
