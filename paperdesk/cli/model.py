"""`paperdesk model`: retrain, use, unpin, export and import."""

from pathlib import Path
from typing import Annotated

import typer

import paperdesk
from paperdesk.cli.arguments import AccountArgument, JobsOption, account_names
from paperdesk.cli.output import Format, FormatOption, show
from paperdesk.cli.results import models
from paperdesk.cli.workers import isolated
from paperdesk.progress import say

app = typer.Typer(name="model", help="Retrain, pin, export and import models.", no_args_is_help=True)

SleeveOption = Annotated[str | None, typer.Option(help="In a blend, the sleeve that owns the model.")]

app.command("list", hidden=True)(models)  # as `data list` leads one to expect


@app.command()
@isolated()
def retrain(
    account: AccountArgument,
    sleeve: SleeveOption = None,
    device: Annotated[
        str | None, typer.Option(help="auto, cpu, cuda or mps. Default: the account's.")
    ] = None,
    jobs: JobsOption = None,
    form: FormatOption = Format.table,
) -> None:
    """Train the model now, on data up to the account's last booked close, for its next decision."""
    show(paperdesk.retrain_model(account, sleeve=sleeve, device=device, jobs=jobs), form)
    say(f"{account!r} decides with this fit until a scheduled refit has later data.")


@app.command()
@isolated()
def use(
    account: AccountArgument,
    model: Annotated[str, typer.Argument(metavar="HASH", help="A fit's hash, or its first characters.")],
    sleeve: SleeveOption = None,
    form: FormatOption = Format.table,
) -> None:
    """Pin an account to a fit (a trained model), so that scheduled retraining does not replace it."""
    show(fit := paperdesk.use_model(account, model, sleeve=sleeve), form)
    _say_pinned(account, f"{fit['in_use_from']:%F}")


@app.command()
def unpin(account: AccountArgument, sleeve: SleeveOption = None) -> None:
    """Go back to the scheduled fits."""
    paperdesk.unpin_model(account, sleeve=sleeve)
    say(f"{account!r} follows its scheduled refits again from its next decision.")


@app.command()
def export(
    model: Annotated[
        str,
        typer.Argument(
            metavar="HASH|ACCOUNT", help="One fit, or all of an account's.", autocompletion=account_names
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="A new file.", show_default=False)],
    form: FormatOption = Format.table,
) -> None:
    """Write fits to one file, for `model import` on another machine."""
    show(paperdesk.export_model(model, out), form)


@app.command("import")
@isolated(when=lambda given: given["account"] is not None)
def import_(
    file: Annotated[Path, typer.Argument(help="From `model export`, or your own safetensors file.")],
    account: Annotated[
        str | None, typer.Option(help="Also pin this account to the fit.", autocompletion=account_names)
    ] = None,
    sleeve: SleeveOption = None,
    cutoff: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last day that your own weights learnt from.")
    ] = None,
    form: FormatOption = Format.table,
) -> None:
    """Import exported fits, or your own weights with --account and --cutoff."""
    show(fits := paperdesk.import_model(file, account=account, sleeve=sleeve, cutoff=cutoff), form)
    if account:
        _say_pinned(account, f"{fits['in_use_from'].iloc[-1]:%F}")


def _say_pinned(account: str, first_day: str) -> None:
    say(
        f"{account!r} is pinned to this fit from {first_day}, and is not refitted until "
        f"`paperdesk model unpin {account}`, another choice, or a change of its model."
    )
