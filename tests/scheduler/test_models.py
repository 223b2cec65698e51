"""Retraining, pinning, exporting and importing a live account's model."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import paperdesk
from paperdesk.signals import transfer
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace
from tests.markets import random_closes, store
from tests.scheduler.desks import assert_same_books, books, step

SLOPE, LINEAR = (f"{Path(__file__).with_name('linear.py')}:{name}" for name in ("Slope", "Linear"))
CLOSE = random_closes(66, 8)
DAYS = [f"{day:%F}" for day in CLOSE.index[36:]]  # March starts on DAYS[3], and April on DAYS[25]


@pytest.fixture(autouse=True)
def data(workspace):
    store(workspace, CLOSE)


def create(until, strategy=SLOPE, name="live", **options):
    paperdesk.create_account(name, strategy, "test", start=DAYS[0], **options)
    step(until, account=name)


def cutoffs(name="live"):
    """The cutoff of each decision's fit."""
    known = paperdesk.models(name).set_index("hash")["cutoff"]
    return [f"{known[fit]:%F}" for fit in books(name).decisions["model_hash"]]


def fits(name="live"):
    return books(name).decisions["model_hash"].tolist()


def test_a_retrained_fit_serves_from_the_next_decision_to_the_next_refit(cli):
    create(DAYS[10])
    made = json.loads(cli("model", "retrain", "live", "--format", "json").stdout)
    assert (made["cutoff"][:10], made["in_use_from"][:10]) == (DAYS[10], DAYS[11])
    step(DAYS[12], DAYS[26])
    assert cutoffs()[10:] == ["2015-02-28", *[DAYS[10]] * 14, "2015-03-31", "2015-03-31"]
    assert books().changes[["kind", "applied_on"]].values.tolist() == [["model", DAYS[11]]]
    assert paperdesk.verify("live").empty


def test_a_retrained_fit_knows_nothing_after_the_last_booked_close(tmp_path):
    create(DAYS[10])
    store(other := Workspace(tmp_path / "other"), CLOSE[: DAYS[10]])
    paperdesk.create_account("live", SLOPE, "test", home=other)
    paperdesk.run_once(DAYS[10], home=other)
    assert paperdesk.retrain_model("live")["hash"] == paperdesk.retrain_model("live", home=other)["hash"]


def test_a_pin_outlasts_refits_until_it_is_lifted_and_a_halt_outlasts_it(cli):
    create(DAYS[4], settings={"ensemble": 2})
    february = fits()[0]
    assert "paperdesk model unpin live" in cli("model", "use", "live", february[:6].upper()).stderr
    step(DAYS[5], DAYS[26])
    assert (set(fits()[5:]), paperdesk.status()["pinned"].item()) == ({february}, february)
    paperdesk.halt("live")
    assert cli("model", "unpin", "live").returncode == 0
    assert step(DAYS[27])["status"] == "halted"
    paperdesk.resume("live")
    step(DAYS[28], DAYS[29])
    assert (cutoffs()[-2:], paperdesk.status()["pinned"].item()) == (["2015-03-31"] * 2, None)
    assert paperdesk.verify("live").empty


def test_lifting_a_pin_leaves_another_seeds_fit_of_the_same_cutoff():
    paperdesk.backtest(SLOPE, "test", "other", start=DAYS[3], end=DAYS[4], seed=7)
    create(DAYS[3])
    paperdesk.use_model("live", fits("other")[0])
    step(DAYS[4])
    paperdesk.unpin_model("live")
    step(DAYS[5])
    assert fits()[3:] == [fits()[3], fits("other")[0], fits()[3]]


def test_a_later_fit_waits_out_the_days_that_it_learnt_from():
    create(DAYS[10], name="ahead")
    later = paperdesk.retrain_model("ahead")["hash"]
    create(DAYS[1])
    assert f"{paperdesk.use_model('live', later)['in_use_from']:%F}" == DAYS[11]
    step(DAYS[5], DAYS[12], account="live")
    assert [fit == later for fit in fits()] == [False] * 11 + [True] * 2
    assert paperdesk.verify("live").empty


def test_the_latest_choice_wins_over_one_that_waits():
    create(DAYS[10], name="ahead")
    create(DAYS[4])
    paperdesk.use_model("live", paperdesk.retrain_model("ahead")["hash"])
    paperdesk.use_model("live", fits()[0])
    step(DAYS[12], account="live")
    assert set(fits()[5:]) == {fits()[0]}
    assert paperdesk.verify("live").empty


def test_no_record_puts_a_fit_in_force_before_its_cutoff(workspace):
    create(DAYS[10], name="ahead")
    create(DAYS[1])
    paperdesk.use_model("live", paperdesk.retrain_model("ahead")["hash"])
    with Ledger.open(workspace) as ledger:
        ledger.execute("UPDATE changes SET date = NULL")
    assert "look-ahead" in paperdesk.run_once(DAYS[12], account="live")["error"].item()
    assert len(fits()) == 2


def test_verify_notices_a_pin_that_was_not_followed(workspace):
    create(DAYS[4])
    paperdesk.use_model("live", fits()[0])
    step(DAYS[6])
    with Ledger.open(workspace) as ledger:
        march = books().decisions.loc[4, ["model_hash", "model_checksum"]].tolist()
        ledger.execute(
            "UPDATE decisions SET model_hash = ?, model_checksum = ? WHERE date > ?", [*march, DAYS[4]]
        )
    assert "was chosen" in paperdesk.verify("live").set_index("cause").loc["another model", "detail"]


def test_only_a_change_of_the_model_ends_a_pin():
    create(DAYS[4])
    paperdesk.use_model("live", fits()[0])
    paperdesk.set_account("live", max_position=0.2, settings={"top": 3})
    step(DAYS[5])
    paperdesk.set_account("live", settings={"lag": 2})
    step(DAYS[6], DAYS[7])
    assert cutoffs()[5:] == ["2015-01-31", "2015-02-28", "2015-02-28"]
    assert books().alerts.query("kind == 'unpinned'")["date"].tolist() == [DAYS[6]]
    assert paperdesk.status()["pinned"].item() is None
    assert paperdesk.verify("live").empty


def test_a_dropped_pin_is_not_shown_while_its_fit_is_the_fallback_and_stays_dropped():
    create(DAYS[4])
    paperdesk.use_model("live", pinned := fits()[0])
    step(DAYS[5])
    paperdesk.set_account("live", settings={"lag": 3, "fails": True})
    assert paperdesk.status()["pinned"].item() == pinned
    step(DAYS[6], DAYS[7])
    assert (fits()[-1], paperdesk.status()["pinned"].item()) == (pinned, None)
    paperdesk.set_account("live", settings={"lag": 1, "fails": False})
    step(DAYS[8])
    assert (cutoffs()[-1], paperdesk.status()["pinned"].item()) == ("2015-02-28", None)
    assert paperdesk.verify("live").empty


def test_a_failed_refit_after_set_keeps_the_last_fit_with_its_own_settings():
    create(DAYS[4], model_grace=8)
    paperdesk.set_account("live", settings={"lag": 3, "fails": True})
    step(DAYS[5], DAYS[6])
    paperdesk.set_account("live", cost="2bps")
    assert "out of memory" in step(DAYS[8])["trouble"]
    paperdesk.backtest(SLOPE, "test", "unchanged", start=DAYS[0], end=DAYS[8])
    assert_same_books(books(), books("unchanged"), ["targets", "orders"])
    assert paperdesk.status()["needs_person"].item()
    assert "--model-grace" in step(DAYS[11])["trouble"]  # eight days after the change
    paperdesk.set_account("live", settings={"fails": False})
    assert step(DAYS[12])["trouble"] is None
    assert len(set(fits())) == 3
    assert paperdesk.verify("live").empty


def test_a_failed_refit_after_an_update_keeps_the_last_fit_with_its_own_code(tmp_path):
    source = Path(SLOPE.rpartition(":")[0]).read_text()
    late_import = 'slope = fitted.tensors["slope"][0] * __import__("signs").SIGN'
    source = "import signs\n" + source.replace('slope = fitted.tensors["slope"][0]', late_import)
    (file := tmp_path / "mine.py").write_text(source)
    (tmp_path / "signs.py").write_text("SIGN = 1\n")
    create(DAYS[4], f"{file}:Slope")
    file.write_text(source.replace("if self.fails:", "if not self.fails:"))
    (tmp_path / "signs.py").write_text("SIGN = -1\n")
    paperdesk.update_account("live")
    assert "out of memory" in step(DAYS[5], DAYS[7])["trouble"]
    with pytest.raises(paperdesk.InputError, match="another version of the model's code"):
        paperdesk.use_model("live", fits()[0])
    paperdesk.backtest(SLOPE, "test", "unchanged", start=DAYS[0], end=DAYS[7])
    assert_same_books(books(), books("unchanged"), ["targets", "orders"])
    assert paperdesk.verify("live").empty


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["use", "live", "zz"], "no model 'zz'"),
        (["use", "live", ""], "no model ''"),
        (["use", "live", "OTHER"], "lag=2 rather than 1"),
        (["use", "other", "OTHER"], "backtest"),
        (["unpin", "live"], "no pinned model"),
        (["retrain", "plain"], "has no model"),
        (["retrain", "new"], "booked no day"),
        (["retrain", "live", "--device", "tpu"], "no device"),
        (["export", "plain", "--out", "x.zip"], "no model"),
        (["import", "nothing.zip"], "There is no file"),
    ],
)
def test_a_bad_request_changes_nothing(cli, words, said):
    create(DAYS[0])
    for name, strategy in (("plain", "equal-weight"), ("new", SLOPE)):
        paperdesk.create_account(name, strategy, "test")
    paperdesk.backtest(SLOPE, "test", "other", start=DAYS[0], end=DAYS[0], settings={"lag": 2})
    result = cli("model", *(fits("other")[0] if word == "OTHER" else word for word in words))
    assert (result.returncode, said in result.stderr) == (2, True), result.stderr
    assert books().changes.empty


@pytest.fixture
def exported(tmp_path):
    store(gpu := Workspace(tmp_path / "gpu"), CLOSE)
    there = paperdesk.backtest(SLOPE, "test", "there", start=DAYS[0], settings={"ensemble": 2}, home=gpu)
    assert len(paperdesk.export_model(there, tmp_path / "fits.zip")) == 3
    return tmp_path / "fits.zip"


def test_imported_fits_are_found_without_training(cli, exported, workspace):
    assert cli("model", "import", exported).returncode == 0
    imported = paperdesk.models()["hash"].tolist()

    def written():
        """Training would write a fit's weights again."""
        return {file: file.stat().st_mtime_ns for file in workspace.models.glob("*/*.safetensors")}

    before = written()
    paperdesk.backtest(SLOPE, "test", "here", start=DAYS[0], settings={"ensemble": 2}, jobs=1)
    paperdesk.create_account("live", SLOPE, "test", start=DAYS[0], settings={"ensemble": 2})
    assert paperdesk.run_once(DAYS[-1], jobs=1)["trouble"].item() is None
    assert list(dict.fromkeys(fits("here"))) == list(dict.fromkeys(fits())) == imported
    assert (len(before), written()) == (6, before)


def test_an_import_never_replaces_weights_that_an_account_used(exported, tmp_path):
    create(DAYS[26], settings={"ensemble": 2})
    gpu = Workspace(tmp_path / "gpu")
    for member in transfer.describe(gpu, fits()[-1]).members:  # as another device would have made them
        save_file({"slope": np.array([0.123])}, tmp_path / "other")
        transfer.save_weights(
            gpu, transfer.describe(gpu, member), (tmp_path / "other").read_bytes(), ".safetensors"
        )
    paperdesk.export_model(fits()[-1], tmp_path / "other.zip", home=gpu)
    new = paperdesk.import_model(tmp_path / "other.zip", account="live")["hash"].item()
    step(DAYS[27])
    assert fits()[-2] != fits()[-1] == new
    assert paperdesk.verify("live").empty


def test_a_damaged_archive_is_refused_or_read_whole(exported, tmp_path, workspace):
    whole, random, file = exported.read_bytes(), np.random.default_rng(0), tmp_path / "copy.zip"
    expected = transfer.read_archive(exported)
    for place in random.integers(4, len(whole), 150).tolist():
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :])
        with suppress(paperdesk.InputError):
            assert transfer.read_archive(file) == expected
    file.write_bytes(whole[:-100])
    with pytest.raises(paperdesk.InputError, match="cut short"):
        paperdesk.import_model(file)
    assert not workspace.models.exists()


def test_an_archive_that_is_foreign_too_large_or_unsuited_stores_nothing(exported, tmp_path, monkeypatch):
    paperdesk.create_account("live", SLOPE, "test", settings={"lag": 2})
    with pytest.raises(paperdesk.InputError, match="lag=1 rather than 2"):
        paperdesk.import_model(exported, account="live")
    with pytest.raises(paperdesk.InputError, match="Leave out --cutoff"):
        paperdesk.import_model(exported, cutoff=DAYS[0])
    with zipfile.ZipFile(tmp_path / "net.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("net/data.pkl", bytes(100_000))
    with pytest.raises(paperdesk.InputError, match="never loads pickle"):
        paperdesk.import_model(tmp_path / "net.pt", account="live", cutoff=DAYS[0])
    monkeypatch.setattr(transfer, "MOST_BYTES", 1000)
    for file in (exported, tmp_path / "net.pt"):
        with pytest.raises(paperdesk.InputError, match="the limit is"):
            paperdesk.import_model(file)
    assert not Workspace.at().models.exists()


WEIGHTS = {"weight": np.array([[0, 1]], np.float32), "bias": np.zeros(1, np.float32)}


def test_a_users_own_weights_trade_with_no_training(cli, tmp_path):
    paperdesk.create_account("live", LINEAR, "test", start=DAYS[0])
    save_file(WEIGHTS, file := tmp_path / "mine.safetensors")
    assert cli("model", "import", file, "--account", "live", "--cutoff", "2015-01").returncode == 0
    step(DAYS[5])
    bought = books().targets.query("weight > 0")["security"].tolist()
    assert bought == CLOSE.pct_change()[DAYS[0] : DAYS[5]].idxmax(axis=1).tolist()
    assert set(cutoffs()) == {"2015-01-31"}
    assert paperdesk.verify("live").empty


@pytest.mark.parametrize(
    ("tensors", "cutoff", "said"),
    [
        (WEIGHTS, None, "--cutoff"),
        (WEIGHTS, "2999-01-01", "in the future"),
        (WEIGHTS | {"weight": np.ones((1, 3), np.float32)}, DAYS[0], "size mismatch"),
        (WEIGHTS | {"second.weight": np.ones(1)}, DAYS[0], "no place for second.weight"),
        ({"weight": WEIGHTS["weight"]}, DAYS[0], "lacks 'bias'"),
        (WEIGHTS | {"bias": np.array([np.nan])}, DAYS[0], "not finite"),
        (None, DAYS[0], "not a whole safetensors file"),
    ],
)
def test_unusable_weights_are_refused_at_once(tmp_path, workspace, tensors, cutoff, said):
    paperdesk.create_account("live", LINEAR, "test", start=DAYS[0])
    save_file(tensors or WEIGHTS, file := tmp_path / "mine.safetensors")
    file.write_bytes(file.read_bytes()[: None if tensors else -3])
    with pytest.raises(paperdesk.InputError, match=said):
        paperdesk.import_model(file, account="live", cutoff=cutoff)
    assert books().changes.empty
    assert not workspace.models.exists()


def test_known_weights_cannot_come_back_with_an_earlier_cutoff(workspace):
    create(DAYS[4])
    file = next((workspace.models / fits()[-1]).glob("*.safetensors"))
    with pytest.raises(paperdesk.InputError, match="up to 2015-02-28"):
        paperdesk.import_model(file, account="live", cutoff="2015-01-01")
