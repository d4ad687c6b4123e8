from typing import Annotated

from typer import Argument

from hf_compress_bpe.cli.hub_options import CreatePr, Private, Repo, Revision, Token
from hf_compress_bpe.cli.options import AsJson, print_result


def command(
    name: Annotated[str, Argument(metavar="METRIC", help="A metric, such as unigram_entropy.")],
    repo_id: Repo,
    private: Private = False,
    revision: Revision = None,
    create_pr: CreatePr = False,
    token: Token = None,
    as_json: AsJson = False,
) -> None:
    """Publish a metric as a Space, for evaluate.load("OWNER/NAME")."""
    from hf_compress_bpe.hub.spaces import push_metric

    url = push_metric(
        name,
        repo_id,
        private=private or None,
        revision=revision,
        create_pr=create_pr,
        token=token,
    )
    print_result(url, {"commit_url": url}, as_json=as_json)
