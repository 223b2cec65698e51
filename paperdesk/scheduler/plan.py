"""An account's settings with the strategy and the market that they name, checked against each other."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any, cast

from paperdesk.accounting.costs import Costs
from paperdesk.accounting.resting_orders import check_ranges
from paperdesk.accounting.stock_costs import StockCosts
from paperdesk.brokers.registry import is_outside, outside_class
from paperdesk.data.dataset import DataSet
from paperdesk.engine.cash_flows import check_contribution
from paperdesk.engine.gates import universe_end
from paperdesk.engine.handler import DayHandler
from paperdesk.engine.incidents import Incident
from paperdesk.engine.options import OPTIONS, FillTiming
from paperdesk.engine.records import Checkpoint, Versions
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.scheduler.deployment import cost_class_of, deployed_reference, strategy_of, written_out
from paperdesk.signals.identity import code_identity, digest, files_of
from paperdesk.signals.input_files import content_hashes, files_named, read_at_import
from paperdesk.signals.model import Model
from paperdesk.source import absolute_reference, enter_code_of
from paperdesk.strategies.base import Strategy
from paperdesk.strategies.blend import Part, about_sleeve, parts_of
from paperdesk.strategies.calls import code_version
from paperdesk.strategies.checks import check_strategy
from paperdesk.strategies.registry import BUILT_IN
from paperdesk.workspace import Workspace


@dataclass(frozen=True)
class Plan:
    """All that it takes to process an account's days."""

    settings: AccountSettings
    strategy: Strategy
    market: Market
    data_version: int
    workspace: Workspace
    cost_class: type[Costs] = Costs

    @classmethod
    def new(cls, settings: AccountSettings, workspace: Workspace, market: Market | None = None) -> "Plan":
        """For a new account. Defaults are written out, so that an upgrade cannot move them."""
        plan = cls.stored(settings, workspace, market)
        market, first = plan.market, plan.first_known_row
        strategies = {"": plan.strategy} | {part.name: part.strategy for part in plan.parts}
        for name, strategy in strategies.items():
            with about_sleeve(name):
                enter_code_of(type(strategy))
                check_strategy(strategy, market, market.date(first))
        if settings.costs().per_share and not market.raw:
            raise InputError(
                f"Data set {settings.data!r} holds adjusted prices, so its share counts, and any cost "
                "per share, would be wrong by every later split. "
                "Use a cost in bps, or raw prices with their splits."
            )
        chosen_cap = settings.max_volume not in (None, OPTIONS["max_volume"].default)
        if chosen_cap and not (market.panel("volume") > 0).any():
            raise InputError(
                f"Data set {settings.data!r} has no volume, so --max-volume would cap nothing. Leave it out."
            )
        check_contribution(settings.contribution, market)
        StockCosts(plan.costs(), market).check(first)
        if (stops := settings.stop_options()) and not is_outside(settings.broker):
            check_ranges(market, range(first, max(plan.rows().stop, first + 1)), stops[0])
        fill = plan.possible_fill()
        return plan.with_settings(
            strategy=absolute_reference(settings.strategy, type(plan.strategy)),
            settings=written_out(plan.strategy, settings),
            cost_model=settings.cost_model and absolute_reference(settings.cost_model, plan.cost_class),
            fill=fill,
            label_fill=fill if plan.models() else None,
            **_execution_defaults(settings, market),
        )

    @classmethod
    def stored(
        cls,
        settings: AccountSettings,
        workspace: Workspace,
        market: Market | None = None,
        scratch: Path | None = None,
    ) -> "Plan":
        """On the data set's latest version, unless a market is given. Kept files are rebuilt in `scratch`."""
        cost_class = cost_class_of(settings, workspace)
        strategy = strategy_of(settings, workspace, scratch)
        market = market or Market(DataSet(workspace, settings.data).version(), None, settings.trust_bars)
        market = market.trusting(settings.trust_bars)
        return cls(settings, strategy, market, getattr(market.source, "number", 0), workspace, cost_class)

    def identity(self) -> str:
        """A hash of all that decides the result: settings, data, code and input files."""
        from paperdesk.signals.folds import built_in_code

        models, files, codes = self.models(), set[Any](), []
        for (name, strategy, *_), reference in zip(self.parts, self.settings.references, strict=True):
            files |= set(read_at_import.get(type(strategy).__module__, ()))
            files |= files_named(dict(strategy)) if reference not in BUILT_IN else set()
            files |= files_of(models[name]) if name in models else set()
            codes += [code_identity(type(strategy)), getattr(models.get(name), "version", None)]
        return digest(
            self.settings.model_dump(mode="json", exclude={"device"}),
            self.market.source.fingerprint,
            code_version(self.strategy),
            *codes,
            built_in_code(),
            content_hashes(files),
            *([code_identity(cast(type, self.cost_class))] if self.settings.cost_model else []),
        )

    def possible_fill(self) -> FillTiming:
        """The one asked for, but the next close where the data has no opens."""
        fill, first = self.settings.fill, self.first_known_row
        return "next-close" if fill == "next-open" and not self.market.has_opens(first) else fill

    def model(self) -> Model | None:
        """Of an ordinary account. A blend has `models`."""
        return self.settings.model(self.strategy)

    @property
    def parts(self) -> tuple[Part, ...]:
        return parts_of(self.strategy)

    def models(self) -> dict[str, Model]:
        """By sleeve, of those that have one."""
        found = {}
        for part in self.parts:
            enter_code_of(type(part.strategy))
            if (model := self.settings.model(part.strategy)) is not None:
                found[part.name] = model
        return found

    def costs(self) -> Costs:
        return self.settings.costs(self.cost_class if self.settings.cost_model else Costs)

    def versions(self) -> Versions:
        return Versions(self.data_version, code_version(self.strategy))

    def handler(self, checkpoint: Checkpoint | None = None, jobs: int | None = None) -> DayHandler:
        """The engine, with the workspace's models behind it."""
        models, states = self.models(), checkpoint.models if checkpoint else {}
        forecasts = {}
        for part in (part for part in self.parts if part.name in models):
            from paperdesk.scheduler.forecasting import Forecasting  # with all the code that trains

            model, state = models[part.name], states.get(part.name)
            forecasts[part.name] = Forecasting(
                model, self.market, self.settings, self.workspace, state, jobs, part
            )
        handler = DayHandler(
            self.market, self.strategy, self.settings, self.costs(), self.versions(), forecasts, checkpoint
        )
        if is_outside(broker := self.settings.broker):
            handler.venue = lambda: outside_class(deployed_reference(broker, self.settings, self.workspace))
        return handler

    def with_settings(self, **changes: Any) -> "Plan":
        return replace(self, settings=self.settings.model_copy(update=changes))

    @property
    def first_row(self) -> int:
        return self.rows().start

    @property
    def first_known_row(self) -> int:
        """The first row or, for an account that starts after the data ends, the data's last."""
        return min(self.first_row, len(self.market.days) - 1)

    def rows(self, after: date | None = None) -> range:
        """The days of a replay, or those of them after a day."""
        rows, early_end = rows_between(self.market, self.settings, after), self.early_end()
        return range(rows.start, early_end.row + 1) if early_end else rows

    def early_end(self) -> Incident | None:
        """Without an end, a replay ends where its universe does."""
        first = rows_between(self.market, self.settings, None).start
        return None if self.settings.end else universe_end(self.market, first)


def _execution_defaults(settings: AccountSettings, market: Market) -> dict[str, Any]:
    """Adjusted levels hold later splits, so whole shares there would look ahead."""
    outside = outside_class(settings.broker) if is_outside(settings.broker) else None
    defaults: dict[str, Any] = {}
    if settings.fractional is None:
        defaults["fractional"] = not market.raw and (outside is None or outside.supports.fractional)
    if outside and "max_volume" not in settings.model_fields_set:
        defaults["max_volume"] = None  # its fills are its own
    return defaults


def rows_between(market: Market, settings: AccountSettings, after: date | None) -> range:
    """The market's rows after that day, or from the account's start, up to the account's end."""
    start, end = settings.start, settings.end
    if after is None and start and start > date.min:
        after = start - timedelta(1)
    return range(market.row(after) + 1 if after else 0, market.row(end) + 1 if end else len(market.days))
