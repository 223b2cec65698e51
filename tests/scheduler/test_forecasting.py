import paperdesk
from paperdesk.store.ledger import Ledger
from tests.markets import random_closes, store
from tests.scheduler.desks import TINY


def test_a_single_fit_is_first_used_on_its_cutoff_unless_a_start_is_given(workspace):
    store(workspace, random_closes(560, 3))
    settings = {"learner": "historical", "train_until": "2017-01-31"}
    account = paperdesk.backtest("neural-portfolio", "test", "once", settings=settings)
    assert f"{account.decisions['date'].min():%F}" == "2017-01-31"


def test_verify_allows_for_a_weights_last_digits_and_no_more(workspace):
    store(workspace, random_closes(30, 8))
    paperdesk.backtest(TINY, "test", "replay", start="2015-02-04")
    for error, passes in ((1e-15, True), (1e-9, False)):
        with Ledger.open(workspace) as ledger:
            ledger.execute("UPDATE targets SET weight = weight + ?", [error])
        assert paperdesk.verify("replay").empty == passes
