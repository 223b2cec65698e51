import json
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

import paperdesk
from paperdesk.reports.pages import charts
from paperdesk.research.studies import framework
from paperdesk.research.studies.framework import seed_spread, side_by_side
from paperdesk.research.studies.takeuchi import conclusion
from tests.markets import random_closes, store


def toy(run):
    stop = run.take("stop", False)
    settings = {"top": 2} | run.settings
    paper = run.backtest("paper", "reversal", settings, fill="same-close", cost="0")
    if stop:
        raise KeyboardInterrupt
    tradable = run.backtest("tradable", "reversal", settings)
    found = framework.Findings("A toy")
    table = side_by_side({"sharpe": 1.5, "annual_return": 0.125}, paper.headline(), tradable.headline())
    found.table("headline", "The paper and ours", table, ["annual_return"])
    found.table("names", "Names", pd.DataFrame({"symbol": ["=1+1"]}))
    found.table("sources", "Sources", pd.DataFrame({"source": ["ours_as_paper", "unrun"], "t": [2.0, None]}))
    found.figure("Equity", charts.lines(paper.equity))
    return found


@pytest.fixture(autouse=True)
def replays(workspace, monkeypatch):
    """Registers the toy study, and lists the accounts that are really replayed."""
    store(workspace, random_closes(40, 8))
    monkeypatch.setattr(framework, "STUDIES", [*framework.STUDIES, "toy"])
    monkeypatch.setitem(sys.modules, "paperdesk.research.studies.toy", SimpleNamespace(study=toy))
    names, real = [], framework.run_backtest

    def counted(workspace, name, *more, **options):
        names.append(name.split(".")[1])
        return real(workspace, name, *more, **options)

    monkeypatch.setattr(framework, "run_backtest", counted)
    return names


def test_a_study_prints_its_tables_and_writes_them_beside_a_page(cli, tmp_path):
    done = cli("study", "toy", "--data", "test", "--quick", "--out", tmp_path / "out", "--set", "top=3")
    assert done.returncode == 0
    assert "1.50" in done.stdout
    assert "Annual return" not in done.stdout, "it is of eight weeks"
    written = pd.read_csv(tmp_path / "out" / "headline.csv", index_col="measure")
    account = paperdesk.backtest("reversal", "test", "mine", settings={"top": 3})
    assert written.loc["sharpe", "ours_tradable"] == pytest.approx(account.headline()["sharpe"])
    assert (tmp_path / "out" / "names.csv").read_text() == "symbol\n'=1+1\n"
    page = (tmp_path / "out" / "index.html").read_text("utf-8")
    assert "paperdesk study toy --data test --set top=3 --quick" in page
    assert "A quick run" in page
    for shown in (done.stdout, page[page.index("<main") : page.index("</main>")]):
        assert (shown.count("Ours, as in the paper"), "ours_as_paper" in shown) == (2, False)
        assert "unrun" not in shown.lower(), "its row has no figure"
    assert (tmp_path / "out" / "sources.csv").read_text().split() == [
        "source,t",
        "ours_as_paper,2",
        "unrun,",
    ]


def test_trust_bars_reaches_every_account(cli, workspace, tmp_path):
    done = cli("study", "toy", "--data", "test", "--trust-bars", "--out", tmp_path, "--format", "json")
    names = [row["account"] for row in json.loads(done.stdout)["accounts"]]
    assert [paperdesk.Account(name, workspace).record.trust_bars for name in names] == [True, True]
    assert "--data test --trust-bars" in (tmp_path / "index.html").read_text("utf-8")


def test_json_holds_every_table(cli):
    tables = json.loads(cli("study", "toy", "--data", "test", "--format", "json").stdout)
    assert list(tables) == ["headline", "names", "sources", "accounts"]
    assert tables["headline"][0]["paper"] == 1.5


def test_a_study_resumes_and_reruns_only_what_changed(replays, workspace):
    with pytest.raises(KeyboardInterrupt):
        paperdesk.study("toy", "test", settings={"stop": "true"})
    paperdesk.study("toy", "test")
    paperdesk.study("toy", "test", settings={"top": "2"})
    assert replays == ["paper", "tradable"]
    paperdesk.study("toy", "test", settings={"top": 3})
    assert len(replays) == 4
    store(workspace, random_closes(45, 8).tail(5))
    paperdesk.study("toy", "test")
    assert len(replays) == len(paperdesk.accounts()) == 6


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["takeuchy", "--data", "test"], "Did you mean 'takeuchi'"),
        (["toy", "--data", "tset"], "no data set named"),
        (["toy", "--data", "test", "--start", "soon"], "not a date"),
        (["toy", "--data", "test", "--set", "stop=perhaps"], "Setting 'stop'"),
        (["toy", "--data", "test", "--set", "tops=3"], "Did you mean 'top'"),
        (["toy", "--data", "test", "--out", __file__], "Give --out a folder"),
        (["toy", "--data", "test", "--out", "page.html"], "Give --out a folder"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(cli, replays, words, message):
    done = cli("study", *words)
    assert (done.returncode, replays) == (2, [])
    assert message in done.stderr


def test_a_liquidated_account_is_named(workspace):
    closes = random_closes(40, 8)
    closes.iloc[19:, 0] *= 1.5  # the best return, so it is sold short
    closes.iloc[20:, 0] *= 100
    store(workspace, closes, "squeeze")
    warnings = paperdesk.study("toy", "squeeze", settings={"lookback": 1}, trust_bars=True).warnings
    assert warnings[0].startswith("The account of paper was liquidated on 2015-02-02")


def test_spread_over_seeds():
    spread = seed_spread({0: {"sharpe": 1.0}, 1: {"sharpe": 2.0}, 2: {"sharpe": 3.0}})
    assert spread.loc["sharpe"].to_dict() == {"mean": 2, "std": 1, "min": 1, "max": 3, "seeds": 3}


def test_a_study_replaces_its_own_files_but_not_a_users(replays, tmp_path):
    (mine := tmp_path / "names.csv").write_text("mine")
    with pytest.raises(paperdesk.InputError, match=r"holds names\.csv"):
        paperdesk.study("toy", "test", out=tmp_path)
    assert (mine.read_text(), replays) == ("mine", [])
    for _ in range(2):
        paperdesk.study("toy", "test", out=tmp_path / "study")


def test_a_setting_given_as_an_option_says_where_it_goes():
    with pytest.raises(paperdesk.InputError, match=r"settings=\{'top'"):
        paperdesk.study("toy", "test", top=5)


@pytest.mark.parametrize(
    ("sharpe", "t", "words"),
    [
        (1.2, 3.0, "reproduces here. "),
        (0.6, 3.0, "reproduces here, but is smaller"),
        (1.2, 1.0, "does not reproduce here"),
        (-0.8, -3.0, "reliably below zero (t = -3.00)"),
        (1.2, float("nan"), "too short a record"),
    ],
)
def test_the_conclusion_follows_the_figures(sharpe, t, words):
    ours = {"sharpe": sharpe, "t": t}
    assert words in conclusion(side_by_side({"sharpe": 1.03}, ours, {"sharpe": 0.1, "t": 0.2}, list(ours)))
