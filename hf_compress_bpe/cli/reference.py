"""Prints docs/options.md: `python -m hf_compress_bpe.cli.reference > docs/options.md`."""

from collections.abc import Iterator

import click

from hf_compress_bpe.cli.command import Command, flag_of, usage_of
from hf_compress_bpe.cli.commands import program

_PREFACE = """\
# Commands and options

This page is generated, and says what `--help` does. Every command also takes `--json`.

Each command but `demo` and `show` is a function too, such as `hcb.train` or `hcb.studies.size`.
`--vocab-size` is then the keyword `vocab_size`, and `--quiet` is `show_progress=False`. A
repeatable flag takes a list or a dict, and four have a plural name: `special_tokens`, `weights`,
`domains` and `languages`.
"""


def page() -> str:
    """An option is described under the first command that has it."""
    described: set[tuple[str, str]] = set()
    parts = [_PREFACE]
    for name, command in _commands(program):
        rows, others = [], []
        for each in (each for section in command.sections().values() for each in section):
            row = usage_of(each), command.help_of(each)
            if row not in described:
                rows.append("| `{}` | {} |".format(*(_escaped(cell) for cell in row)))
            elif not each.option.positional:
                others.append(f"`{flag_of(each).partition('/')[0]}`")
            described.add(row)
        arguments = " ".join(map(usage_of, command.sections().get("Arguments", ())))
        parts += [f"## {name}\n", f"`{f'{name} {arguments}'.strip()}`. {command.help}\n"]
        parts += ["\n".join(["| Option | Meaning |", "|---|---|", *rows, ""])] if rows else []
        parts += [f"Also, as above: {', '.join(others)}.\n"] if others else []
    return "\n".join(parts)


def _commands(group: click.Group, prefix: str = "") -> Iterator[tuple[str, Command]]:
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from _commands(command, f"{name} ")
        elif isinstance(command, Command):
            yield prefix + name, command


def _escaped(cell: str) -> str:
    return cell.replace("|", r"\|").replace("<", r"\<")


if __name__ == "__main__":
    print(page(), end="")
