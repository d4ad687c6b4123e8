"""Options of the commands that upload."""

from typing import Annotated

from typer import Argument, Option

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
