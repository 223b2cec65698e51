"""A rerun after a file has changed gives what a fresh workspace would."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk.reports.forecasts import forecasts_of
from paperdesk.signals import input_files
from paperdesk.workspace import Workspace
from tests.markets import random_closes, store

HEAD = """
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from paperdesk import Model, ModelRanking, Ranking
from paperdesk.signals.model import Fitted, TrainingRows

FILE = {file!r}
LOADED = {loaded}

def compiled(file):  # Python does not see this open it
    return pq.read_table(str(file))["score"].to_numpy()

def plain(file):
    with open(file, "rb") as handle:
        return pq.read_table(handle)["score"].to_numpy()

LOADED = plain(FILE) if LOADED else None
"""
MODEL = """
@dataclass(frozen=True)
class Reader(Model):
    source: object = None

    def training_rows(self, view):
        return TrainingRows(view.date, view.date, {{"close": view.array("close", 1)}})

    def fit(self, rows, seed, device):
        return Fitted({{"scores": np.zeros(4) + {in_fit}}}, {{}})

    def forecaster(self, fitted):
        return lambda view: fitted.tensors["scores"] + {in_forecast}

class Mine(ModelRanking):
    top: int = 1
    short: float = 0

    def model(self):
        return Reader({source})
"""
RULE = """
class Mine(Ranking):
    def scores(self, view, account):
        return compiled(FILE)
"""


@pytest.fixture
def scores(workspace, tmp_path):
    store(workspace, random_closes(256, 4))
    (tmp_path / "signals").mkdir()
    return tmp_path / "signals" / "scores.parquet"


def write(file, best):
    pd.DataFrame({"score": np.roll([4.0, 1, 2, 3], best)}).to_parquet(file)


@pytest.mark.parametrize(
    ("source", "in_fit", "in_forecast"),
    [
        ("Path(FILE)", "compiled(self.source)", "0"),
        ("FILE", "compiled(self.source)", "0"),
        ("Path(FILE).parent", "compiled(self.source)", "0"),
        ("[{'first': FILE}]", "compiled(self.source[0]['first'])", "0"),
        ("FILE", "0", "compiled(self.source)"),
        ("", "plain(FILE)", "0"),
        ("", "LOADED", "0"),
        ("", "0", "compiled(FILE)"),
    ],
)
def test_a_model_follows_the_file_that_it_reads(scores, workspace, tmp_path, source, in_fit, in_forecast):
    code = HEAD.format(file=str(scores), loaded=in_fit == "LOADED")
    (tmp_path / "mine.py").write_text(
        code + MODEL.format(source=source, in_fit=in_fit, in_forecast=in_forecast)
    )
    fits = []
    for best, end in ((0, "2016-01-07"), (2, "2016-01-06"), (0, "2016-01-07")):
        write(scores, best)
        account = paperdesk.backtest(tmp_path / "mine.py", "test", start="2016", end=end, jobs=1)
        assert set(account.fills["symbol"]) == {f"S00{best}"}
        assert set(forecasts_of(account).scores.idxmax(axis=1)) == {f"S00{best}"}
        fits.append(set(workspace.models.iterdir()))
    assert fits[2] == fits[1]  # the file is as it first was, and so is the fit


def test_a_sweep_of_a_users_rule_runs_again_and_is_counted_once(scores, tmp_path):
    (tmp_path / "mine.py").write_text(HEAD.format(file=str(scores), loaded=False) + RULE)
    found = []
    for best in (0, 2):
        write(scores, best)
        found.append(paperdesk.sweep(tmp_path / "mine.py", "test", {"top": [1, 2]}, start="2015-11", jobs=1))
    fresh = paperdesk.backtest(tmp_path / "mine.py", "test", settings={"top": 1}, start="2015-11").summary()
    before, after = (sweep.trials.set_index("top")["sharpe"][1] for sweep in found)
    assert before != after == pytest.approx(fresh["sharpe"])
    assert found[1].verdict["trials_counted"] == 2


def reader(scores, source):
    code = HEAD.format(file=str(scores), loaded=False)
    (file := scores.parents[1] / "mine.py").write_text(
        code + MODEL.format(source=source, in_fit="compiled(self.source)", in_forecast="0")
    )
    return file


@pytest.mark.parametrize("excess", ["bytes", "files", "links"])
def test_a_folder_past_the_limit_is_refused_before_any_fit(scores, workspace, monkeypatch, excess):
    write(scores, 0)
    monkeypatch.setattr(input_files, "MOST_ENTRIES", 50)
    for number in range(2 if excess == "links" else 50 if excess == "files" else 0):
        (scores.parent / str(number)).symlink_to(scores.parent if excess == "links" else scores)
    with (scores.parent / "large").open("wb") as sparse:
        sparse.truncate(3_000_000_000 * (excess == "bytes"))
    for start in (paperdesk.backtest, partial(paperdesk.create_account, "live")):
        with pytest.raises(paperdesk.InputError, match=r"signals, which is read whole .* 50 files or 2 GB"):
            start(reader(scores, "Path(FILE).parent"), "test", start="2016")
    assert not list(workspace.models.glob("*"))


def test_an_exported_fit_names_no_folder_and_is_still_found_or_pinned(scores, workspace, tmp_path):
    write(scores, 1)
    file, there = reader(scores, "Path(os.environ['SCORES'])"), Workspace(tmp_path / "there")
    file.write_text("import os\n" + file.read_text())
    store(there, random_closes(256, 4))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCORES", str(scores))
        made = paperdesk.backtest(file, "test", start="2016", jobs=1, home=there)
        (fit,) = paperdesk.export_model(made, archive := tmp_path / "fits.zip")["hash"]
        assert (b"scores.parquet" in archive.read_bytes(), b"signals/" in archive.read_bytes()) == (
            True,
            False,
        )
        paperdesk.import_model(archive)
        for best, fits in ((1, 1), (2, 2)):
            write(scores, best)
            account = paperdesk.backtest(file, "test", start="2016", jobs=1)
            assert (set(account.fills["symbol"]), len(paperdesk.models())) == ({f"S00{best}"}, fits)
        patch.setenv("SCORES", str(scores.rename(tmp_path / scores.name)))
        paperdesk.create_account("live", file, "test")
        assert paperdesk.use_model("live", fit)["hash"] == fit
