"""An account runs the workspace's copy of its code. This stores that copy, and builds its classes from it."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from paperdesk.accounting.costs import Costs
from paperdesk.brokers.port import OutsideBroker
from paperdesk.brokers.registry import is_outside, outside_class
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market.view import MarketView
from paperdesk.source import (
    absolute_reference,
    can_be_reloaded,
    enter_code_of,
    file_of,
    find_class,
    given_class,
    leave_deployed_code,
)
from paperdesk.store.copies import code_copy, code_files, missing_copies, replaced, texts_in
from paperdesk.store.file_versions import is_stored_frame, kept_file
from paperdesk.strategies.base import Context, Strategy
from paperdesk.strategies.blend import Blend, key_of, parts_of, settings_of
from paperdesk.strategies.registry import configure, strategy_class
from paperdesk.workspace import Workspace

_HIDDEN_IMPORTS = ("sys.path", "import_module", "__import__")
_LOAD = "import sys, pathlib, paperdesk.source as s; s.load_user_file(pathlib.Path(sys.argv[1]))"


class Idle(Strategy):
    """Stands in for code that cannot be loaded, on days when the account makes no decision anyway."""

    def decide(self, view: MarketView, account: Context) -> None:
        return None


def idle(settings: AccountSettings) -> Strategy:
    """A blend keeps its sleeves, whose books go on."""
    return Blend.of(settings.settings, lambda *_: Idle()) if settings.strategy == "blend" else Idle()


def stored_form(settings: AccountSettings) -> dict[str, Any]:
    """As the ledger holds an account's settings."""
    return settings.model_dump(mode="json") | {"copies": settings.copies}


def deployed_reference(reference: str, settings: AccountSettings, workspace: Workspace) -> str:
    """That class in the account's copy of its file, if it has one."""
    file = file_of(reference)
    if file is None or file not in settings.copies:
        return reference
    copy = workspace.root / settings.copies[file]
    if not copy.exists():
        raise InputError(
            f"{copy}, the stored copy of {file}, is gone. Restore it, or run `paperdesk account update`."
        )
    return f"{copy}{reference.removeprefix(file)}"


def strategy_of(settings: AccountSettings, workspace: Workspace, folder: Path | None = None) -> Strategy:
    """From the account's copies, where it has any. See `kept_file` for `folder`."""

    def build(reference: str, given: dict[str, Any]) -> Strategy:
        kind = strategy_class(deployed_reference(reference, settings, workspace))
        places = {
            text: str(kept_file(workspace, text, settings.copies[text], folder))
            for text in texts_in(given)
            if text in settings.copies
        }
        return configure(kind, replaced(given, places))

    if settings.strategy == "blend":
        return Blend.of(settings.settings, build)
    return build(settings.strategy, settings.settings)


def cost_class_of(settings: AccountSettings, workspace: Workspace) -> type[Costs]:
    if not (reference := settings.cost_model):
        return Costs
    remedy = "Subclass paperdesk.Costs, and give --cost-model FILE.py:Class."
    if not (":" in reference or file_of(reference)):
        raise InputError(f"{reference!r} names no cost model. {remedy}")
    kind = find_class(deployed_reference(reference, settings, workspace), Costs, "cost model", remedy)
    if not issubclass(kind, Costs):
        raise InputError(f"{kind.__name__} is no cost model. {remedy}")
    return kind  # type: ignore[no-any-return]


def written_out(strategy: Strategy, settings: AccountSettings) -> dict[str, Any]:
    """All its settings, naming each file's original even where it reads a copy."""

    def of(strategy: Strategy, given: dict[str, Any]) -> dict[str, Any]:
        kept = {
            key: value for key, value in given.items() if any(t in settings.copies for t in texts_in(value))
        }
        return strategy.model_dump(mode="json") | kept

    if not isinstance(strategy, Blend):
        return of(strategy, settings.settings)
    flat = strategy.model_dump(mode="json")
    for name, its, reference, share, scales in parts_of(strategy):
        terms = {"strategy": absolute_reference(reference, type(its)), "share": share, "scales": list(scales)}
        given = {
            key: value for key, value in settings_of(name, settings.settings).items() if key not in terms
        }
        flat |= {f"{key_of(name)}.{key}": value for key, value in (terms | of(its, given)).items()}
    return flat


def broker_of(settings: AccountSettings, workspace: Workspace) -> OutsideBroker:
    """Connect through the account's copy of a user's adapter, or through a built-in one."""
    return outside_class(deployed_reference(settings.broker, settings, workspace))(settings.profile)


def check_storable(settings: AccountSettings) -> None:
    others = [("broker", settings.broker), ("cost model", settings.cost_model)]
    for noun, reference in [*(("strategy", reference) for reference in settings.references), *others]:
        if fault := reference and _why_not_storable(reference):
            raise InputError(f"A live account stores its {noun}'s file, and runs that copy. {fault}")


def _why_not_storable(reference: str) -> str | None:
    kind, file = given_class(reference), file_of(reference)
    if not can_be_reloaded(reference) or (kind and (file is None or "." in kind.__qualname__)):
        return "Put the class at the top of a .py file."
    if kind and file and kind.__module__ == "__main__" and b"__main__" not in Path(file).read_bytes():
        return (
            f"That would run all of {file} again. Put the class in a file of its own, "
            'or the script\'s steps under `if __name__ == "__main__":`.'
        )
    return None


def with_copies(settings: AccountSettings, workspace: Workspace) -> AccountSettings:
    """Store the code and the files that have no copy yet. `settings` are as `Plan.new` leaves them."""
    full = {text: str(Path(text).absolute()) for text in texts_in(settings.settings) if _is_a_file(text)}
    settings = settings.model_copy(update={"settings": replaced(settings.settings, full)})
    made = missing_copies(workspace, dict(settings), settings.copies)
    return settings.adding_copies(made)


def _is_a_file(text: str) -> bool:
    """A bare word, such as a symbol, is never taken for one."""
    return ("." in text or os.sep in text) and os.path.isfile(text)


def deploy(settings: AccountSettings, workspace: Workspace) -> AccountSettings:
    """`with_copies`, and proof that the stored code loads."""
    settings = with_copies(settings, workspace)
    try:
        if is_outside(settings.broker):
            outside_class(deployed_reference(settings.broker, settings, workspace))
        cost_class_of(settings, workspace)
        if any(map(file_of, settings.references)):
            for part in parts_of(strategy_of(settings, workspace)):
                enter_code_of(type(part.strategy))
                part.strategy.model()
        for script in _scripts_that_use(_HIDDEN_IMPORTS, settings, workspace):
            _load_apart(script)
    except Exception as error:  # a user's `model` may raise anything
        raise InputError(
            f"The code does not work as a stored copy: {str(error).rstrip('.')}. The copy holds the file, "
            "and what it imports by `import` or names from its folder. Install any other module, "
            "and name any other file in a setting."
        ) from error
    return settings


def _scripts_that_use(words: tuple[str, ...], settings: AccountSettings, workspace: Workspace) -> list[Path]:
    """The stored scripts with one of those words in their code."""
    copies = [settings.copies[file] for file in code_files(dict(settings)) if file in settings.copies]
    return [
        script
        for script in (workspace.root / copy for copy in copies)
        if any(word.encode() in file.read_bytes() for file in script.parent.rglob("*.py") for word in words)
    ]


def _load_apart(script: Path) -> None:
    """This process has run the original, and so has modules that the copy might not find alone."""
    command = [sys.executable, "-P", "-c", _LOAD, str(script)]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        raise InputError(done.stderr.strip().rpartition("InputError: ")[2])


def for_backtest(settings: AccountSettings, workspace: Workspace) -> AccountSettings:
    """With copies for `verify` and `why`. Code that cannot be stored is still good for a backtest."""
    try:
        kept = with_copies(settings, workspace)
    except InputError:
        return settings
    try:
        check_storable(settings)
        if _scripts_that_use(("__file__", *_HIDDEN_IMPORTS), kept, workspace):
            deploy(kept, workspace)
    except InputError:
        for file in code_files(dict(settings)):
            kept.copies.pop(file, None)
    finally:
        leave_deployed_code()
    return kept


def check_not_lost(settings: AccountSettings) -> None:
    """For an account that predates copies."""
    file = file_of(settings.strategy)
    if file and file not in settings.copies and not (given_class(settings.strategy) or os.path.isfile(file)):
        raise InputError(
            f"{file} is gone, and the account has no copy of it. Put it back, or name its new place with "
            "`paperdesk account update ACCOUNT FILE.py`."
        )


def gone_files(settings: AccountSettings) -> list[str]:
    """The fed files for which the account has only its copy."""
    kept = [file for file in texts_in(settings.settings) if file in settings.copies]
    return [
        file for file in kept if not (os.path.isfile(file) or is_stored_frame(file, settings.copies[file]))
    ]


def original_notes(settings: AccountSettings) -> list[str]:
    """For `status`: how the user's own files differ from what the account runs."""
    copies = settings.copies
    notes = [f"{file} is gone; the account uses the copy that it kept." for file in gone_files(settings)]
    for file in code_files(dict(settings)):
        if file not in copies:
            continue
        if not os.path.isfile(file):
            notes.append(
                f"{file} is gone; the account runs its stored copy. "
                "If you moved the file, give its new path to `paperdesk account update`."
            )
        elif not _is_as_stored(Path(file), copies[file]):
            notes.append(
                f"{file} differs from the stored copy, or a file beside it does. "
                "`paperdesk account update` deploys the change."
            )
    return notes


def _is_as_stored(script: Path, copy: str) -> bool:
    try:
        return code_copy(script)[0] == copy
    except Exception:  # it is being edited, and cannot be parsed
        return False
