"""Declaring an option once. Its check, its flag and its line in the reference follow from that.

A command's options are a frozen dataclass, in `options.py` of its folder. The command line imports
those files, so they import nothing slow.
"""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING, dataclass, fields
from enum import Enum
from functools import wraps
from inspect import Signature, get_annotations, signature
from os import PathLike
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    ParamSpec,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from hf_compress_bpe.errors import UsageError, as_list, option
from hf_compress_bpe.progress import forgiving_stderr

Arguments = ParamSpec("Arguments")
Given = TypeVar("Given", bound="Options")
Result = TypeVar("Result")

# How a value that is no plain number, text or switch is typed. `cli/syntax.py` reads each.
Syntax = Literal[
    "path",  # FILE or DIR, with ~ expanded
    "file text",  # FILE, whose text is the value
    "texts",  # T, repeated
    "names",  # A,B,..., repeated
    "numbers",  # N,N,...
    "by name",  # NAME=N, repeated
    "limits",  # NAME[=N],...
    "inputs",  # INPUT, repeated: one source
    "sources",  # [NAME=]INPUT, repeated: those without a name are one source
    "named sources",  # NAME=INPUT, repeated
    "data sets",  # [NAME=]INPUT, repeated: each without a name goes by its path
    "tokenizers",  # [LABEL=]TOKENIZER, repeated
]


class Open(Enum):
    OPEN = "open"

    def __repr__(self) -> str:
        return "<default>"


# The default of an option that a preset, or another option, decides.
OPEN: Any = Open.OPEN


@dataclass(frozen=True, repr=False)
class Option:
    """What an option's type and default do not say."""

    help: str
    metavar: str | None = None
    syntax: Syntax | None = None
    low: float | None = None
    high: float | None = None
    below: float | None = None
    # What holds if it is left out, where the default itself does not show that.
    usual: str | None = None
    # Whether the command line takes it by position.
    positional: bool = False
    # Whether the training record shows it. The record is published, so no path or secret may be.
    recorded: bool = False
    # Whether no message may quote it.
    secret: bool = False

    def __repr__(self) -> str:
        return "..."  # It would crowd the trainer class's signature in `help`.

    def checked(self, subject: str, value: Any, kind: Any) -> Any:
        """`value`, if it is of this kind and within the bounds."""
        if kind == Sequence[int]:
            # A size may be written like 1e6.
            numbers = [
                int(n) if isinstance(n, float) and n.is_integer() else n for n in as_list(value)
            ]
            if not numbers:
                raise UsageError(f"{subject} is empty; give at least one.")
            return sorted(
                {self.checked(f"Each number in {subject}", number, int) for number in numbers}
            )
        kinds = members(kind)
        wanted = [self._described(each) for each in kinds if each not in (NoneType, Callable)]
        if None in wanted:  # Data, paths and tokenizers are checked where they are opened.
            return value
        # Sweeps often pass NumPy's numbers, which JSON cannot hold.
        value = value.item() if getattr(value, "shape", None) == () else value
        if not any(self._fits(value, each) for each in kinds):
            got = f"a value of type {type(value).__name__}" if self.secret else repr(value)
            raise UsageError(f"{subject} must be {' or '.join(map(str, wanted))}; got {got}.")
        is_switch = kind is bool or (bool in kinds and isinstance(value, int))
        return bool(value) if is_switch else value

    def _fits(self, value: Any, kind: Any) -> bool:
        if kind is bool:
            # A setting from a config file or the environment is often text, and "false" is true.
            return value is None or (isinstance(value, int) and value in (0, 1))
        if kind in (int, float):
            return (
                isinstance(value, int | kind)
                and (self.low is None or value >= self.low)
                and (self.high is None or value <= self.high)
                and (self.below is None or value < self.below)
            )
        if get_origin(kind) is Literal:
            return isinstance(value, str) and value in get_args(kind)
        return isinstance(value, kind)

    def _described(self, kind: Any) -> str | None:
        if get_origin(kind) is Literal:
            choices = get_args(kind)
            return f"one of {', '.join(choices)}" if choices[1:] else choices[0]
        if kind is int and self.high is not None:
            return f"a whole number from {self.low:,} to {self.high:,}"
        if kind is int:
            return "a whole number" + ("" if self.low is None else f" of at least {self.low:,}")
        if kind is float:
            low = "" if self.low is None else f", at least {self.low:g}"
            return f"a number{low}" + ("" if self.below is None else f" and below {self.below:g}")
        return {bool: "True or False", str: "text"}.get(kind)


def checked(subject: str, value: Any, kind: Any, **bounds: Any) -> Any:
    """For a value that is no option of its own, such as one weight among several.

    >>> checked("The size", 0, int, low=1)
    Traceback (most recent call last):
    hf_compress_bpe.errors.UsageError: The size must be a whole number of at least 1; got 0.
    """
    return Option("", **bounds).checked(subject, value, kind)


def members(kind: Any) -> list[Any]:
    """The types of a union, or else the one type."""
    kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    return [Callable if get_origin(each) is Callable else each for each in kinds]


class Declared(NamedTuple):
    name: str
    kind: Any
    default: Any
    option: Option
    # That of the class which declares it.
    heading: str

    @property
    def is_required(self) -> bool:
        return self.default is MISSING


@dataclass(frozen=True)
class Options:
    """Subclasses declare each field as `name: Annotated[type, Option(...)] = default`."""

    heading: ClassVar[str] = ""
    # The options that most people need. If there are any, `--help` calls the rest advanced.
    common: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name, kind, default, declaration, _ in declared(type(self)):
            value = getattr(self, name)
            if value is None and default is OPEN and NoneType not in members(kind):
                value = OPEN
            if value is not OPEN:
                value = declaration.checked(option(name), value, kind)
            object.__setattr__(self, name, value)

    def values_of(self, group: type["Options"]) -> dict[str, Any]:
        """The keywords that these options share with `group`."""
        return {
            each.name: vars(self)[each.name] for each in declared(group) if each.name in vars(self)
        }

    def part(self, group: type[Given], **others: Any) -> Given:
        """Those that `group` has too, as a `group`."""
        return group(**self.values_of(group) | others)


def declared(options: type[Options]) -> list[Declared]:
    """A class's own options come first, and then those of its bases, in their order."""
    defaults = {field.name: field.default for field in fields(options)}
    found: dict[str, Declared] = {}
    for owner in options.__mro__:
        for name, hint in get_annotations(owner).items():
            if name in defaults and get_origin(hint) is Annotated:
                kind, declaration = get_args(hint)
                heading = vars(owner).get("heading", "")
                found.setdefault(name, Declared(name, kind, defaults[name], declaration, heading))
    return list(found.values())


def takes(
    options: Callable[Arguments, Given],
) -> Callable[[Callable[[Given], Result]], Callable[Arguments, Result]]:
    """Make a public function of one that takes `options`. Its arguments are their fields."""

    def decorate(run: Callable[[Given], Result]) -> Callable[Arguments, Result]:
        @wraps(run)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            with forgiving_stderr():
                return run(options(*arguments, **keywords))

        # For `help` and notebooks, which would otherwise show only `options`.
        call.__signature__ = signature_of(options, run.__annotations__["return"])  # type: ignore
        call.__doc__ = described(run.__doc__, options)  # type: ignore[arg-type]
        return call

    return decorate


def signature_of(options: type[Options], result: Any) -> Signature:
    kinds = {each.name: each.kind for each in declared(options)}
    parameters = signature(options).parameters.values()
    plain = [each.replace(annotation=kinds[each.name]) for each in parameters]
    return Signature(plain, return_annotation=result)


def described(docstring: str | None, options: type[Options]) -> str:
    def lines() -> Iterator[str]:
        for name, _, _, declaration, _ in declared(options):
            usual = f" Default: {declaration.usual}." if declaration.usual else ""
            entry = f"{name}: {declaration.help}{usual}"
            yield textwrap.fill(entry, 100, initial_indent=" " * 8, subsequent_indent=" " * 12)

    return "\n".join([(docstring or "").rstrip(), "", "    Args:", *lines()])


TokenizerName = Annotated[
    Any, Option("A folder, a tokenizer.json or a Hub name.", "TOKENIZER", positional=True)
]
AnyTokenizer = Annotated[
    Any,
    Option(
        "A folder, a tokenizer.json, a Hub name (NAME@REVISION) or tiktoken:NAME.",
        "TOKENIZER",
        positional=True,
    ),
]
Output = Annotated[str | PathLike[str] | None, Option("The folder to save to.", "DIR", "path")]
Overwrite = Annotated[bool, Option("Replace an earlier result.")]
ShowProgress = Annotated[bool, Option("Show progress on stderr.")]


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    heading = "running"

    threads: Annotated[
        int | None, Option("Threads to use. The result is the same.", low=1, usual="all cores")
    ] = None
    max_memory: Annotated[Any, Option("The most memory to use, such as 1GB.", "SIZE")] = "4GB"
    show_progress: ShowProgress = True
