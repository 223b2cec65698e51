from pandas.testing import assert_frame_equal

from paperdesk.data.pull.revisions import waiting_bars
from paperdesk.data.pull.update import pull_data, refresh
from paperdesk.market.tables import current_rows


def pull(world, **options):
    """The result, by name."""
    return pull_data("us", now=world.now, **options).set_index("name")


def rows(dataset, table, symbol=None):
    found = current_rows(dataset.version(), table)
    return found if symbol is None else found[found["symbol"] == symbol]


def assert_as_traded(dataset, world, symbol, through):
    truth = world.bars[symbol].loc[:through]
    stored = rows(dataset, "bars", symbol).set_index("date")[truth.columns]
    assert_frame_equal(stored, truth, rtol=1e-5, check_index_type=False, check_freq=False)


def waiting_after_refresh(dataset, now):
    refresh(dataset, now)
    return sorted(waiting_bars(dataset)["symbol"].unique())
