"""An account's options, --set and --config, on the commands that take them."""

import tomllib
from collections.abc import Callable, Mapping
from datetime import date
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from paperdesk.engine.options import Option
from paperdesk.errors import InputError, unknown_name

Command = Callable[..., None]
_METAVARS = {date: "DATE", float: "<float>", int: "<int>"}


def _read_config(context: typer.Context, file: Path | None) -> None:
    """Make a TOML file's keys the command's defaults. [set] and [[sleeve]] hold the strategy's settings."""
    if file is None or context.resilient_parsing:
        return
    try:
        config = {
            key.replace("-", "_"): value for key, value in tomllib.loads(file.read_text("utf-8-sig")).items()
        }
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {file} as TOML: {error}") from None
    context.meta["settings"] = config.pop("set", {})
    if not isinstance(context.meta["settings"], dict):
        raise InputError(f"In {file}, write the strategy's settings as a [set] table.")
    if "sleeve" in config:
        context.meta["settings"]["sleeve"] = config.pop("sleeve")
    # A key is the option as it is typed, which is not always its parameter's name.
    known = {
        spelling.lstrip("-").replace("-", "_"): str(parameter.name)
        for parameter in context.command.params
        for spelling in parameter.opts
    }
    for key in config:
        if key not in known:
            raise unknown_name(f"option, in {file},", key, known)
    context.default_map = {
        known[key]: value if isinstance(value, list) else str(value) for key, value in config.items()
    }


def _common(
    context: typer.Context,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="A setting, as `paperdesk strategies` lists; repeatable."
        ),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(callback=_read_config, is_eager=True, help="Take options from a TOML file.")
    ] = None,
) -> None:
    """Only its signature is used."""


def _parameter(name: str, option: Option) -> Parameter:
    """None stands for not given. Values stay text, for `AccountSettings` to read as it does Python's."""
    kind = (get_args(option.type) or [option.type])[0]
    flag = typer.Option(
        help=option.description,
        metavar=_METAVARS.get(kind),
        rich_help_panel=option.panel,
        show_default=False,
    )
    parsed = bool | None if kind is bool else str | None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[parsed, flag])


def with_options(options: Mapping[str, Option]) -> Callable[[Command], Command]:
    """Add these, --set and --config to a command. Its `**options` are those given, and `settings`."""

    def extended(command: Command) -> Command:
        def wrapped(
            context: typer.Context, assignments: list[str] | None, config: Path | None, **values: Any
        ) -> None:
            given = {key: value for key, value in values.items() if value is not None or key not in options}
            command(**given, settings=context.meta.get("settings", {}) | _settings(assignments or []))

        written = [*signature(command).parameters.values(), *signature(_common).parameters.values()]
        named = [p.replace(kind=p.KEYWORD_ONLY) for p in written if p.kind is not p.VAR_KEYWORD]
        named += [_parameter(name, option) for name, option in options.items()]
        vars(wrapped)["__signature__"] = Signature(named)
        wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in named}
        wrapped.__name__, wrapped.__doc__ = command.__name__, command.__doc__
        return wrapped

    return extended


def _settings(assignments: list[str]) -> dict[str, str | None]:
    settings: dict[str, str | None] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"Write --set {assignment} as --set KEY=VALUE.")
        settings[key.strip().replace("-", "_")] = value or None
    return settings
