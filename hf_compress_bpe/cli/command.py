"""A command, built from its declared options."""

import json
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, get_args, get_origin

import click
from click.core import ParameterSource

from hf_compress_bpe.cli.syntax import REPEATED, SINGLE, Mistyped
from hf_compress_bpe.display import printable
from hf_compress_bpe.errors import UsageError, flag_for
from hf_compress_bpe.options import OPEN, Declared, Options, declared, members

_NUMBERS = {int: click.INT, float: click.FLOAT}


class Printed(NamedTuple):
    text: str
    # What --json prints in its place.
    document: Any
    exit_code: int = 0
    # What could fail, and should not take the printed result with it.
    afterwards: Callable[[], None] = lambda: None


class Command(click.Command):
    """`required` are options that Python may leave out, since it returns the result."""

    def __init__(
        self,
        run: Callable[[Any], Printed],
        options: type[Options],
        required: Collection[str] = (),
    ) -> None:
        self._run, self._options = run, options
        self.declared = {each.name: each for each in declared(options)}
        self._required = {*required, *(n for n, each in self.declared.items() if each.is_required)}
        parameters = [self._parameter(each) for each in self.declared.values()]
        parameters.append(click.Option(["--json"], is_flag=True, help="Print one JSON document."))
        super().__init__(run.__name__.replace("_", "-"), params=parameters, help=run.__doc__)

    def _parameter(self, each: Declared) -> click.Parameter:
        is_repeated, kinds = each.option.syntax in REPEATED, members(each.kind)
        settings: dict[str, Any] = {"required": each.name in self._required}
        if each.option.positional:
            count = -1 if is_repeated else 1
            return click.Argument([each.name], metavar=metavar_of(each), nargs=count, **settings)
        if _is_switch(each):
            return click.Option([flag_of(each), each.name], is_flag=True)
        if not each.option.syntax:
            number = _NUMBERS.get(kinds[0])
            has_word = get_origin(kinds[-1]) is Literal
            settings["type"] = _NumberOrWord() if number and has_word else number
        return click.Option([flag_of(each), each.name], multiple=is_repeated, **settings)

    def invoke(self, ctx: click.Context) -> None:
        """Only what was typed is passed on, so that every default is the declared one."""
        typed = {
            name: _value(each, ctx.params[name])
            for name, each in self.declared.items()
            if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
        text, document, exit_code, afterwards = self._run(self._options(**typed))
        if ctx.params["json"]:
            _print(json.dumps(document, indent=2, allow_nan=False))
        else:
            _print(printable(text, keep="\n"))
        afterwards()
        ctx.exit(exit_code)

    def sections(self) -> dict[str, list[Declared]]:
        """The options by heading, in the order of `--help`."""
        common = self._options.common
        named = [each for each in self.declared.values() if not each.option.positional]
        sections = {
            "Arguments": [each for each in self.declared.values() if each.option.positional],
            "Options": [self.declared[name] for name in common] or named,
        }
        for each in named if common else ():
            if each.name not in common:
                sections.setdefault(f"Advanced: {each.heading or 'general'}", []).append(each)
        return {heading: listed for heading, listed in sections.items() if listed}

    def help_of(self, each: Declared) -> str:
        if each.name == "show_progress":
            return "Show no progress."
        if each.option.positional:
            return each.option.help
        notes = ["repeatable"] if each.option.syntax in REPEATED else []
        if each.name in self._required:
            notes.append("required")
        elif usual := each.option.usual or _shown(each.default):
            notes.append(f"default: {usual}")
        return f"{each.option.help} [{'; '.join(notes)}]" if notes else each.option.help

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, listed in self.sections().items():
            rows = [(usage_of(each), self.help_of(each)) for each in listed]
            if heading == "Options":
                rows += [("--json", "Print one JSON document."), ("--help", "Show this message.")]
            with formatter.section(heading):
                formatter.write_dl(rows)


class _NumberOrWord(click.ParamType):
    """The option's own check refuses a wrong word, and lists the right ones."""

    name = "text"

    def convert(self, value: Any, *_: Any) -> Any:
        try:
            return float(value)
        except ValueError:
            return value


def _is_switch(each: Declared) -> bool:
    return members(each.kind)[0] is bool


def flag_of(each: Declared) -> str:
    flag = flag_for(each.name)
    if each.name == "show_progress":
        return "--quiet"
    return f"{flag}/--no-{flag[2:]}" if _is_switch(each) and each.default is not False else flag


def metavar_of(each: Declared) -> str:
    kind = members(each.kind)[0]
    return each.option.metavar or ("|".join(get_args(kind)) if get_origin(kind) is Literal else "N")


def usage_of(each: Declared) -> str:
    if each.option.positional:
        return metavar_of(each)
    return flag_of(each) if _is_switch(each) else f"{flag_of(each)} {metavar_of(each)}"


def _shown(default: Any) -> str:
    if isinstance(default, tuple):
        return ",".join(map(str, default))
    return "on" if default is True else str(default) if default and default is not OPEN else ""


def _value(each: Declared, typed: Any) -> Any:
    if each.name == "show_progress":
        return not typed
    parse: Callable[[Any], Any] = REPEATED.get(each.option.syntax) or SINGLE[each.option.syntax]
    try:
        return parse(typed)
    except Mistyped as error:
        name = metavar_of(each) if each.option.positional else flag_of(each)
        raise UsageError(f"{name} {error}") from None


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        pass  # The reader, such as `head`, has all that it wants.
    except OSError as error:
        raise UsageError(
            f"Cannot write to stdout: {error.strerror or error}. Any saved files are whole."
        ) from error


def prints_json() -> bool:
    return bool(click.get_current_context().params["json"])
