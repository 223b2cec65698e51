"""An account runs the workspace's copy of its code, and keeps the files that it is fed."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paperdesk
from paperdesk import InputError, isolation
from paperdesk.isolation import finished
from paperdesk.store.file_versions import keep_file, kept_file
from tests.markets import random_closes, store
from tests.scheduler.desks import assert_same_books, books, step

CLOSE = random_closes(60, 6)
DAYS = [f"{day:%F}" for day in CLOSE.index[36:50]]
MINE = """import paperdesk
import helper

class Mine(paperdesk.Strategy):
    weight: float = 0.5

    def decide(self, view, account):
        from helper import SYMBOL
        return {SYMBOL: self.weight / 2, helper.SYMBOL: self.weight}  # one symbol, unless versions mix
"""


@pytest.fixture(autouse=True)
def _data(workspace):
    store(workspace, CLOSE)


def write(folder, symbol="S001", source=MINE):
    folder.mkdir(exist_ok=True)
    (folder / "helper.py").write_text(f"SYMBOL = {symbol!r}\n")
    (folder / "mine.py").write_text(source)
    return folder / "mine.py"


def create(strategy, name="live", **options):
    return paperdesk.create_account(name, strategy, "test", start=DAYS[0], **options)


def targets(name="live"):
    rows = books(name).targets
    return {day: dict(zip(of["security"], of["weight"], strict=True)) for day, of in rows.groupby("date")}


def step_apart(day):
    """In a new worker, which has never seen the user's files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(isolation, "finished", finished)
        done = paperdesk.run_once(day, jobs=1)
    isolation.retire_workers()
    assert done["error"].isna().all(), done["error"].tolist()


def tiny(folder):
    return Path(shutil.copy(Path(__file__).with_name("tiny.py"), folder / "learner.py"))


def test_an_edit_changes_nothing_until_it_is_deployed_and_each_period_verifies(tmp_path, cli):
    create(file := write(tmp_path / "code"))
    step(DAYS[1])
    assert "already" in cli("account", "update", "live").stderr
    write(file.parent, "S002")
    step(DAYS[2])
    said = cli("status", "live")
    assert (said.returncode, f"{file} differs from the stored copy" in said.stdout) == (0, True)
    assert cli("account", "update", "live").stdout.startswith("file or setting")
    assert paperdesk.status()["note"].isna().all()
    step(DAYS[4])
    assert list(targets().values()) == [{"S001": 0.5}] * 3 + [{"S002": 0.5}] * 2
    shutil.rmtree(file.parent)
    assert paperdesk.verify("live").empty
    said = cli("status", "live")
    assert (said.returncode, f"{file} is gone" in said.stdout) == (0, True)
    assert "account update live FILE.py" in cli("account", "update", "live").stderr
    assert cli("account", "update", "live", write(tmp_path / "moved", "S003")).returncode == 0
    step(DAYS[5])
    assert targets()[DAYS[5]] == {"S003": 0.5}
    assert paperdesk.verify("live").empty


def test_two_versions_of_a_helper_never_mix_with_each_other_or_the_programs(tmp_path, monkeypatch):
    file = write(tmp_path / "code")
    create(file, "one")
    create(write(file.parent, "S002"), "two")
    write(file.parent, "S003")
    monkeypatch.syspath_prepend(file.parent)
    monkeypatch.delitem(sys.modules, "helper")
    programs = __import__("helper")
    step(*DAYS[:3])
    assert paperdesk.verify("one").empty
    assert paperdesk.verify("two").empty
    assert (targets("one")[DAYS[2]], targets("two")[DAYS[2]]) == ({"S001": 0.5}, {"S002": 0.5})
    assert __import__("helper") is programs


def test_backtests_in_two_folders_each_get_their_own_helper(tmp_path):
    for symbol in ("S001", "S002", "S001"):
        paperdesk.backtest(write(tmp_path / symbol, symbol), "test", symbol, start=DAYS[0], replace=True)
        assert targets(symbol)[DAYS[2]] == {symbol: 0.5}


@pytest.mark.parametrize("package", ["plain", "with_init"])
def test_a_package_beside_the_file_is_stored(tmp_path, package):
    file = write(
        tmp_path / "code",
        source=MINE.replace("import helper", f"from {package} import helper").replace(
            "from helper", f"from {package}.helper"
        ),
    )
    (folder := file.parent / package).mkdir()
    if package == "with_init":
        (folder / "__init__.py").touch()
    for symbol in ("S002", "S003"):
        (folder / "helper.py").write_text(f"SYMBOL = {symbol!r}\n")
        create(file, symbol)
    step(DAYS[0])
    assert [targets(symbol)[DAYS[0]] for symbol in ("S002", "S003")] == [{"S002": 0.5}, {"S003": 0.5}]
    assert paperdesk.verify("S002").empty


def test_an_update_follows_new_defaults_keeps_given_settings_and_drops_those_that_are_gone(tmp_path):
    source = MINE.replace("    weight:", "    old: int = 1\n    given: int = 1\n    weight:")
    create(file := write(tmp_path / "code", source=source), settings={"given": 5})
    step(DAYS[0])
    write(file.parent, source=source.replace("0.5", "0.3").replace("old: int = 1", "new: int"))
    with pytest.raises(InputError, match="'new'"):
        paperdesk.update_account("live")
    changed = paperdesk.update_account("live", settings={"new": 2})
    assert changed.drop(str(file)).to_dict() == {"new": 2, "weight": 0.3, "old": "dropped"}
    step(DAYS[1])
    assert list(targets().values()) == [{"S001": 0.5}, {"S001": 0.3}]
    assert paperdesk.verify("live").empty


@pytest.mark.parametrize("broken", ["def (", "raise ValueError('no')", "import paperdesk"])
def test_broken_code_is_not_deployed(tmp_path, cli, broken):
    create(file := write(tmp_path / "code"))
    file.write_text(broken)
    refused = cli("account", "update", "live")
    assert (refused.returncode, str(file) in refused.stderr) == (2, True)
    step(DAYS[0])
    assert targets() == {DAYS[0]: {"S001": 0.5}}


def test_the_copy_finds_a_backtests_fits_and_a_changed_model_is_refitted(tmp_path, workspace):
    paperdesk.backtest(file := tiny(tmp_path), "test", "tested", start=DAYS[0], end=DAYS[6])
    fits = set(workspace.models.iterdir())
    create(file)
    original = file.read_text()
    file.write_text(original.replace("abs(view", "-abs(view"))
    step_apart(DAYS[6])
    assert set(workspace.models.iterdir()) == fits
    assert_same_books(books(), books("tested"), ("decisions", "targets", "fills"))
    paperdesk.update_account("live")
    step(DAYS[8])
    used = books().decisions["model_hash"]
    assert used.iloc[7] == used.iloc[8] not in {fit.name for fit in fits}
    assert paperdesk.verify("live").empty
    assert paperdesk.verify("tested").empty


def test_a_file_that_the_code_opens_beside_itself_is_stored_with_it(tmp_path):
    file = write(tmp_path / "code")
    (file.parent / "symbol.txt").write_text("S004")
    reads = "from pathlib import Path\nSYMBOL = (Path(__file__).parent / 'symbol.txt').read_text()\n"
    (file.parent / "helper.py").write_text(reads)
    create(file)
    shutil.rmtree(file.parent)
    step(DAYS[0])
    assert targets() == {DAYS[0]: {"S004": 0.5}}


def test_what_cannot_be_stored_is_refused(tmp_path):
    class Local(paperdesk.Strategy):
        def decide(self, view, account):
            return None

    with pytest.raises(InputError, match=r"top of a \.py file"):
        create(Local)
    file = write(tmp_path / "code")
    (tmp_path / "above.txt").write_text("S004")
    reads = "from pathlib import Path\nSYMBOL = (Path(__file__).parents[1] / 'above.txt').read_text()\n"
    (file.parent / "helper.py").write_text(reads)
    with pytest.raises(InputError, match="does not work as a stored copy"):
        create(file)
    write(
        file.parent,
        source=MINE.replace("import helper\n", "helper = __import__('helper')\n").replace(
            "from helper import SYMBOL", "SYMBOL = 'S001'"
        ),
    )
    with pytest.raises(InputError, match="No module named 'helper'"):
        create(file)
    write(file.parent, source=f"{MINE}\npaperdesk.create_account('live', Mine, 'test')\n")
    script = subprocess.run([sys.executable, file], capture_output=True, text=True)
    assert "in a file of its own" in script.stderr
    assert paperdesk.accounts().empty


def test_a_damaged_copy_stops_decisions_but_not_closing(tmp_path, workspace):
    create(write(tmp_path / "code", "S005"))
    step(DAYS[1])
    next(workspace.root.glob("code/*/helper.py")).write_text("SYMBOL = 'S002'\n")
    with pytest.raises(AssertionError, match="not as it was stored"):
        step_apart(DAYS[2])
    shutil.rmtree(workspace.root / "code")
    paperdesk.close_account("live")
    assert step(DAYS[4])["status"] == "closed"


def weights(tmp_path, *rows):
    (file := tmp_path / "weights.csv").write_text("date,symbol,weight\n" + "".join(f"{r}\n" for r in rows))
    return file


def test_a_row_saved_after_its_run_is_traded_at_the_next_close_once(tmp_path):
    rows = [f"{DAYS[0]},S001,0.5"]
    create("weights", settings={"file": weights(tmp_path, *rows)})
    step(DAYS[2])
    weights(tmp_path, *rows, late := f"{DAYS[2]},S002,0.4")
    step(DAYS[3], DAYS[4])
    weights(tmp_path, late, f"{DAYS[6]},S003,0.3")  # an old row is removed, and one is saved in time
    step(DAYS[7])
    weights(tmp_path, f"{DAYS[2]},S002,0.1", f"{DAYS[6]},S003,0.3")  # an old row is edited
    step(DAYS[8])
    assert targets() == {DAYS[0]: {"S001": 0.5}, DAYS[3]: {"S002": 0.4}, DAYS[6]: {"S003": 0.3}}
    said = f"dated {DAYS[2]} in weights.csv was saved after the run of {DAYS[2]}. It is traded late, at the"
    alerts = books().alerts.query("kind == 'late_row'")
    assert (alerts["date"].item(), said in alerts["message"].item()) == (DAYS[3], True)
    assert paperdesk.verify("live").empty


def test_a_row_from_before_the_account_started_is_not_late(tmp_path):
    create("weights", settings={"file": weights(tmp_path, f"{CLOSE.index[20]:%F},S001,0.5")})
    step(DAYS[1])
    weights(tmp_path, f"{CLOSE.index[35]:%F},S002,0.5")
    step(DAYS[2])
    assert targets() == {}


def test_a_half_written_file_stops_the_day_but_not_closing(tmp_path):
    file = weights(tmp_path, f"{DAYS[0]},S001,0.5")
    create("weights", settings={"file": file})
    step(DAYS[1])
    file.write_text("date,sym")
    assert str(file) in paperdesk.run_once(DAYS[2])["error"].item()
    paperdesk.close_account("live")
    assert step(DAYS[4])["status"] == "closed"
    assert paperdesk.verify("live").empty


def test_a_file_that_grows_and_is_trimmed_daily_is_kept_in_about_its_own_size(tmp_path, workspace):
    random, file, rows, copy, versions = np.random.default_rng(0), tmp_path / "scores.csv", [], None, {}
    for day in range(100):
        rows += [f"{day},S{number:03},{score}\n" for number, score in enumerate(random.normal(size=200))]
        file.write_text("".join(rows[day * 7 :]))
        copy = keep_file(workspace, file, copy)
        versions[copy] = file.read_bytes()
    assert sum(kept.stat().st_size for kept in workspace.root.glob("inputs/*")) < len("".join(rows))
    file.unlink()
    for copy, content in list(versions.items())[::9]:
        assert kept_file(workspace, str(file), copy, tmp_path).read_bytes() == content
    (workspace.root / list(versions)[50]).unlink()
    with pytest.raises(paperdesk.PaperdeskError, match="missing or damaged"):
        kept_file(workspace, str(file), list(versions)[-1], tmp_path)


def test_a_backup_needs_nothing_outside_itself(tmp_path, workspace, monkeypatch):
    (mine := tmp_path / "my files").mkdir()
    frame = pd.DataFrame({"S001": [0.5, 0.1], "S002": [0.2, 0.6]}, pd.to_datetime([DAYS[0], DAYS[6]]))
    frame.to_csv(file := mine / "weights.csv")
    kinds = {
        "code": {"strategy": write(mine)},
        "model": {"strategy": tiny(mine)},
        "file": {"strategy": "weights", "settings": {"file": file}},
        "scores": {"strategy": "scores", "settings": {"file": file, "top": 1}},
        "frame": {"strategy": frame},
    }
    for name, kind in kinds.items():
        create(name=name, **kind)
        paperdesk.backtest(data="test", name=f"{name} test", start=DAYS[0], end=DAYS[8], **kind)
    why = paperdesk.why("scores test", "S001", DAYS[0])
    step(DAYS[2])
    paperdesk.backup(tmp_path / "elsewhere")
    shutil.rmtree(workspace.root)
    shutil.rmtree(mine)
    monkeypatch.setenv("PAPERDESK_HOME", str(tmp_path / "elsewhere"))
    step_apart(DAYS[8])
    for name in kinds:
        assert_same_books(books(name), books(f"{name} test"), ("targets", "fills"))
        assert paperdesk.verify(name).empty, name
        assert paperdesk.verify(f"{name} test").empty, name
    pd.testing.assert_frame_equal(paperdesk.why("scores test", "S001", DAYS[0]), why)
    assert why["score"].item() == 0.5
    for name in kinds:
        paperdesk.export_account(name, out := tmp_path / "exports" / name)
        text = "".join(table.read_text() for table in out.iterdir())
        assert not [part for part in (tmp_path.name, "my files", "files/", "home/") if part in text], name
    assert "weights.csv" in (tmp_path / "exports" / "file" / "settings.csv").read_text()


FED = """
from pathlib import Path
import pandas as pd

@dataclass(frozen=True)
class FedModel(TinyModel):
    file: Path | None = None

    def forecaster(self, fitted):
        best = pd.read_csv(self.file, index_col=0)["symbol"]
        return lambda view: (view.symbols == best[: str(view.date)].iloc[-1]) - np.arange(view.width) / 9

class Fed(ModelRanking):
    top: int = 1
    file: Path

    def model(self):
        return FedModel(file=self.file)
"""


def test_a_model_that_is_fed_a_file_keeps_its_fit_and_verifies_on_each_version(tmp_path, monkeypatch):
    (code := tiny(tmp_path)).write_text(code.read_text() + FED)
    (file := tmp_path / "best.csv").write_text(f"date,symbol\n{DAYS[3]},S000\n")
    monkeypatch.chdir(tmp_path)
    paperdesk.create_account("live", "learner.py:Fed", "test", start=DAYS[3], settings={"file": "best.csv"})
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    for number, day in enumerate(DAYS[3:7]):
        file.write_text(f"date,symbol\n{day},S00{number}\n")
        step(day)
    assert [max(day, key=day.get) for day in targets().values()] == ["S000", "S001", "S002", "S003"]
    assert books().decisions["model_hash"].nunique() == 1
    assert paperdesk.verify("live").empty
