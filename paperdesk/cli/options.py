"""The options that every command which trades shares."""

import inspect
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from paperdesk.cli.arguments import DeviceOption, EndOption, SeedOption, SetOption, StartOption
from paperdesk.errors import InputError, unknown_name

_LIMITS = "Limits, as fractions of equity"


def _read_config(context: typer.Context, file: Path | None) -> None:
    """Make a TOML file's keys the command's defaults. Its [set] table holds the strategy's settings."""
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


def _option(text: str, panel: str | None = None) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, show_default=False)


def _shared(
    context: typer.Context,
    start: StartOption = None,
    end: EndOption = None,
    cash: Annotated[float | None, _option("Starting cash (default 1,000,000).")] = None,
    assignments: SetOption = None,
    seed: SeedOption = None,
    device: DeviceOption = None,
    config: Annotated[
        Path | None, typer.Option(callback=_read_config, is_eager=True, help="Take options from a TOML file.")
    ] = None,
    broker: Annotated[
        str | None, _option("paper (default), backtrader or, live, alpaca or FILE.py:Class.", "Execution")
    ] = None,
    fill: Annotated[
        str | None, _option("next-open (default), next-close or same-close.", "Execution")
    ] = None,
    fractional: Annotated[
        bool, typer.Option("--fractional", help="Trade fractions of shares.", rich_help_panel="Execution")
    ] = False,
    max_volume: Annotated[
        float | None, _option("Fill at most this fraction of a day's volume.", "Execution")
    ] = None,
    delist_after: Annotated[
        int | None, _option("Close a holding after this many days without a bar (default 15).", "Execution")
    ] = None,
    max_gross: Annotated[
        float | None, _option("Cap on gross exposure over equity (default 2).", "Execution")
    ] = None,
    maintenance: Annotated[
        float | None,
        _option(
            "Liquidate when equity is below this fraction of gross exposure (default 0.25).", "Execution"
        ),
    ] = None,
    max_net: Annotated[float | None, _option("Cap on longs less shorts, either way.", _LIMITS)] = None,
    max_position: Annotated[float | None, _option("The largest target for one security.", _LIMITS)] = None,
    max_order: Annotated[float | None, _option("The largest order.", _LIMITS)] = None,
    max_daily_loss: Annotated[
        float | None, _option("Place no orders on a day that loses more.", _LIMITS)
    ] = None,
    max_drawdown: Annotated[
        float | None, _option("Close the positions and halt after a deeper fall from the peak.", _LIMITS)
    ] = None,
    model_grace: Annotated[
        int | None, _option("Days that the last good model serves after a failed retrain (default 90).")
    ] = None,
    decide_now: Annotated[
        bool, typer.Option("--decide-now", help="Decide on the first day, whatever the schedule.")
    ] = False,
    cost: Annotated[str | None, _option("2bps (default) a half turn, or 0.004/share.", "Costs")] = None,
    min_fee: Annotated[float | None, _option("The least fee for a fill.", "Costs")] = None,
    max_fee: Annotated[
        float | None, _option("The largest fee, as a fraction of the fill's value.", "Costs")
    ] = None,
    slippage: Annotated[str | None, _option("Such as 1bps (default 0).", "Costs")] = None,
    borrow: Annotated[
        float | None, _option("A year's fee on shorts, as a fraction (default 0.003).", "Costs")
    ] = None,
    margin_spread: Annotated[
        float | None, _option("What debt costs a year over the bill rate (default 0).", "Costs")
    ] = None,
) -> None:
    """Only its signature is used."""


def with_changeable_options(command: Callable[..., None]) -> Callable[..., None]:
    """Those of the shared options that a live account can change."""
    return with_account_options(
        command, ("start", "end", "cash", "broker", "fill", "fractional", "decide_now")
    )


def with_account_options(command: Callable[..., None], without: tuple[str, ...] = ()) -> Callable[..., None]:
    """Add the shared options to a command, which receives them as `**options`, ready for the Python API."""

    def wrapped(
        context: typer.Context, assignments: list[str] | None, config: Path | None, **given: Any
    ) -> None:
        command(**given, settings=context.meta.get("settings", {}) | parse_assignments(assignments or []))

    parameters = [
        *inspect.signature(command).parameters.values(),
        *(own for own in inspect.signature(_shared).parameters.values() if own.name not in without),
    ]
    named = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters if p.kind is not p.VAR_KEYWORD]
    vars(wrapped)["__signature__"] = inspect.Signature(named)
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in named}
    wrapped.__name__, wrapped.__doc__ = command.__name__, command.__doc__
    return wrapped


def parse_assignments(assignments: list[str]) -> dict[str, str | None]:
    settings: dict[str, str | None] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"Write --set {assignment} as --set KEY=VALUE.")
        settings[key.strip().replace("-", "_")] = value or None
    return settings
