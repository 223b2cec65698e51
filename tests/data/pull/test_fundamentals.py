import numpy as np
import pytest

import paperdesk
from paperdesk.data.pull.update import refresh
from paperdesk.errors import InputError
from tests.data.filings import COVER, company

CONTACT = "owner@example.org"


@pytest.fixture
def pull(world, monkeypatch):
    monkeypatch.setenv("PAPERDESK_SEC_CONTACT", CONTACT)
    assets = [("2020-12-31", 1, "2021-02-01"), ("2021-03-31", 2, "2021-06-02")]
    world.filings["AAA"] = company(1, Assets=assets, **{COVER: [("2021-01-29", 1e6, "2021-02-01")]})
    world.filings |= {"BRK-B": company(2), "UNPRICED": company(3, Assets=assets)}
    return lambda: paperdesk.pull_data("us", symbols=["AAA", "BRK.B"], fundamentals="sec", now=world.now)


def assets():
    rows = paperdesk.export_data("us", "fields").query("field == 'assets'")
    return rows[["symbol", "known", "value"]].astype({"known": str}).to_numpy().tolist()


def test_the_scheduler_keeps_filings_current_and_asks_once_a_session(world, us, pull):
    assert set(pull()["status"]) == {"ok"}
    assert "market_cap" in set(paperdesk.export_data("us", "fields")["field"])
    world.go_to("2021-06-02 17:00")
    version = refresh(us, world.now).version
    assert assets() == [["AAA", "2021-02-02", 1], ["AAA", "2021-06-03", 2]]
    assert refresh(us, world.now).version.number == version.number
    times, agents = zip(*world.sec_calls, strict=True)
    assert len(times) == 6
    assert set(agents) == {f"Paperdesk {CONTACT}"}
    assert np.diff(times[:3]).sum() > 0.2


def test_a_filing_that_arrives_late_is_not_known_to_days_already_decided(world, us, pull, workspace, capsys):
    pull()
    world.go_to("2021-06-04 17:00")
    world.fail("sec", "CIK0000000001.json", 403, times=1)
    assert "AAA: The SEC answered 403" in refresh(us, world.now).failed["sec"]
    world.fail("sec", "CIK0000000001.json", 429, times=1)
    assert not refresh(us, world.now).failed
    world.go_to("2021-06-07 17:00")
    refresh(us, world.now)
    assert assets() == [["AAA", "2021-02-02", 1], ["AAA", "2021-06-05", 2]]
    written = [path.read_bytes() for path in workspace.datasets.parent.rglob("*") if path.is_file()]
    assert not any(CONTACT.encode() in content for content in [*written, str(capsys.readouterr()).encode()])


def test_without_a_contact_address_nothing_is_asked_but_prices_go_on(world, us, pull, monkeypatch):
    pull()
    monkeypatch.delenv("PAPERDESK_SEC_CONTACT")
    with pytest.raises(InputError, match="PAPERDESK_SEC_CONTACT"):
        pull()
    world.go_to("2021-06-02 17:00")
    assert list(refresh(us, world.now).failed) == ["sec"]
    assert len(world.sec_calls) == 3
