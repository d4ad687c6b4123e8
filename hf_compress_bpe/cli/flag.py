"""Flags as data, so that commands share them by name, and what every command does alike."""

import inspect
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Option
from typer.core import TyperCommand
from typer.models import OptionInfo

from hf_compress_bpe.display import printable
from hf_compress_bpe.errors import UsageError, flag_for

# What a command prints: a text for a person, or with --json a document.
Printed = tuple[str, Any]
Repeated = list[str]


@dataclass(frozen=True)
class Flag:
    """How one keyword of a public function is typed."""

    # The default, or the type if there is none.
    default: Any
    metavar: str | None
    help: str
    # From what was typed to what the function takes.
    convert: Callable[[Any], Any] = lambda value: value
    name: str | None = None
    heading: str | None = None
    # Whether the keyword is left out when the flag is, so that a preset can set it.
    open: bool = False

    def parameter(self, keyword: str) -> inspect.Parameter:
        default = None if callable(self.default) else self.default
        kind = self.default | None if default is None else type(default)
        name = self.name or flag_for(keyword)
        if self.default is bool:
            name += f"/--no-{name[2:]}"
        option = Option(name, metavar=self.metavar, help=self.help, rich_help_panel=self.heading)
        named = inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=default)
        return named.replace(annotation=Annotated[kind, option])


def switch(help: str, **rest: Any) -> Flag:
    return Flag(False, None, help, **rest)


def left_open(flag: Flag, usual: Any) -> Flag:
    """`flag`, as one that a preset may set. A switch gains its opposite."""
    if flag.default is False:
        help = f"{flag.help}  [default: on]" if usual else flag.help
        return replace(flag, default=bool, help=help, open=True)
    if callable(flag.default):
        return replace(flag, open=True)
    help = f"{flag.help}  [default: {flag.default}]"
    return replace(flag, default=type(flag.default), help=help, open=True)


def choice(choices: Any, default: Any, help: str) -> Flag:
    """`choices` is a Literal. The function checks the value, so that its message is shown."""
    return Flag(default or str, "|".join(get_args(choices)), help)


def print_result(text: str, document: Any, *, as_json: bool) -> None:
    text = (
        json.dumps(document, indent=2, allow_nan=False) if as_json else printable(text, keep="\n")
    )
    try:
        print(text, flush=True)
    except BrokenPipeError:
        pass  # The reader, such as `head`, has all that it wants.
    except OSError as error:
        raise UsageError(
            f"Cannot write to stdout: {error.strerror or error}. Any saved files are whole."
        ) from error


def takes(**flags: Flag) -> Callable[[Callable[..., Any]], Callable[..., None]]:
    """Give a command these flags and --json. Their values, converted, are its `**keywords`.

    A command returns what to print, or else takes `as_json` and prints for itself.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., None]:
        own = inspect.signature(function).parameters
        paths: dict[str, Any] = {}

        def command(**typed: Any) -> None:
            as_json = typed["as_json"] if "as_json" in own else typed.pop("as_json")
            typed |= {name: _as_path(typed[name], each, name) for name, each in paths.items()}
            typed |= {name: flag.convert(typed[name]) for name, flag in flags.items()}
            unset = {name for name, flag in flags.items() if flag.open and typed[name] is None}
            if printed := function(**{k: v for k, v in typed.items() if k not in unset}):
                print_result(*printed, as_json=as_json)

        added = {"as_json": switch("Print one JSON document.", name="--json"), **flags}
        parameters = [each for name, each in own.items() if name not in ("as_json", "keywords")]
        parameters += [flag.parameter(name) for name, flag in added.items()]
        for index, each in enumerate(parameters):
            kind, declared = get_args(each.annotation)
            # typer would make the current folder of "", which is what an unset variable gives.
            if kind in (Path, Path | None):
                paths[each.name] = declared
                parameters[index] = each.replace(annotation=Annotated[str | None, declared])
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        command.__name__, command.__doc__ = function.__name__, function.__doc__
        return command

    return decorate


def _as_path(text: str | None, declared: Any, keyword: str) -> Path | None:
    if text == "":
        name = flag_for(keyword) if isinstance(declared, OptionInfo) else declared.metavar
        raise UsageError(f"{name} is empty. Give a path; the current folder is '.'.")
    # Not every shell expands ~, and Path.expanduser raises on an unknown user.
    return None if text is None else Path(os.path.expanduser(text))  # noqa: PTH111


class HeadedCommand(TyperCommand):
    """typer shows headings only in its boxed help, which is slow to import and hard to search."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {}
        for parameter in sorted(self.get_params(ctx), key=lambda each: each.param_type_name):
            plain = f"{parameter.param_type_name.capitalize()}s"
            heading = getattr(parameter, "rich_help_panel", None) or plain
            sections.setdefault(heading, []).append(parameter.get_help_record(ctx))
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
