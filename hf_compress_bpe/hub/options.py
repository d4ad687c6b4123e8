"""The options of a push."""

from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import Annotated

from hf_compress_bpe.options import Option, Options
from hf_compress_bpe.scores.options import MetricName

RepoId = Annotated[str, Option("OWNER/NAME, or NAME in your own account.", "REPO", positional=True)]
OverwriteOnHub = Annotated[
    bool, Option("Replace an earlier result; with a push, in the repository too.")
]
AllowPrivateTokens = Annotated[
    bool, Option("Upload tokens that look like keys or e-mail addresses.")
]


@dataclass(frozen=True, kw_only=True)
class RepositoryOptions(Options):
    heading = "publishing"

    private: Annotated[
        bool | None,
        Option(
            "Create the repository as private, and refuse a public one.",
            usual="if the data set or the base is private",
        ),
    ] = None
    revision: Annotated[
        str | None, Option("The branch to commit to, or refs/pr/N.", "BRANCH", usual="main")
    ] = None
    create_pr: Annotated[bool, Option("Open a pull request with the commit.")] = False
    token: Annotated[
        str | bool | None,
        Option("A write token.", "TOKEN", usual="HF_TOKEN, or your login", secret=True),
    ] = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class PublishOptions(RepositoryOptions):
    """For a command that can push what it makes."""

    heading = "publishing"

    push_to_hub: Annotated[
        str | None, Option("Upload the result. Access is checked before the work starts.", "REPO")
    ] = None
    allow_private_tokens: AllowPrivateTokens = False


@dataclass(frozen=True)
class PushOptions(RepositoryOptions):
    folder: Annotated[
        str | PathLike[str],
        Option("A saved tokenizer or adapted model.", "DIR", "path", positional=True),
    ]
    repo_id: RepoId
    _: KW_ONLY
    overwrite: Annotated[
        bool, Option("Replace a model in the repository, or change what its ids mean.")
    ] = False
    allow_private_tokens: AllowPrivateTokens = False


@dataclass(frozen=True)
class PushMetricOptions(RepositoryOptions):
    name: Annotated[MetricName, Option("Such as unigram_entropy.", "METRIC", positional=True)]
    repo_id: RepoId
    _: KW_ONLY
    overwrite: Annotated[bool, Option("Replace another app in the Space.")] = False
