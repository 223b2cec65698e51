from dataclasses import replace

import numpy as np
import pytest
import torch

from paperdesk.signals.timing.networks import HIDDEN, Architecture
from paperdesk.signals.timing.search import PATIENCE, Sample, Settings, train_population
from paperdesk.signals.training import one_thread
from tests.signals.timing.plain import train_alone

SETTINGS = Settings(
    rate=np.array([0.02, 0.015, 0.004, 0.01]),
    decay=np.array([0.0, 0.001, 0.0005, 0.0002]),
    dropout=np.zeros(4),
    sigmoid=np.array([False, True, False, True]),
)


@pytest.fixture(autouse=True)
def _one_thread():
    with one_thread():
        yield


def problem(kind, members=4):
    random = np.random.default_rng(5)
    inputs = random.normal(size=(10, 6, 3))
    targets = 0.9 * inputs[..., 0].ravel() + random.normal(size=60)
    architecture = Architecture(kind, 3)
    start = torch.tensor(architecture.initial_weights(members, random))
    return architecture, start, Sample(torch.tensor(inputs), torch.tensor(targets), 48)


@pytest.mark.parametrize("kind", HIDDEN)
def test_each_member_ends_as_an_ordinary_module_trained_alone(kind):
    architecture, start, sample = problem(kind)
    together = train_population(architecture, start, SETTINGS, sample, epochs=45, seed=0)
    for member in range(4):
        network, epoch, loss = train_alone(architecture, start, SETTINGS, member, sample, epochs=45)
        assert (together.best_epoch[member], together.loss[member]) == (epoch, pytest.approx(loss))
        torch.testing.assert_close(together.weights[member], network.flat(), rtol=0, atol=1e-8)
        assert np.isfinite(together.curves[:, member, 1]).sum() == min(45, epoch + PATIENCE)
    assert len(set(together.best_epoch)) > 2
    assert together.best_epoch.min() + PATIENCE < 45  # so some left while others trained on


@pytest.mark.parametrize("kind", ["nn2", "lstm"])
def test_a_members_company_changes_nothing_even_with_dropout(kind):
    architecture, start, sample = problem(kind)
    settings = replace(SETTINGS, dropout=np.array([0.1, 0.6, 0.3, 0.0]))
    together = train_population(architecture, start, settings, sample, 40, seed=1)
    for member in range(4):
        alone = train_population(architecture, start[[member]], settings.take([member]), sample, 40, seed=1)
        torch.testing.assert_close(together.weights[member], alone.weights[0])
    undropped = train_population(architecture, start, SETTINGS, sample, 40, seed=1)
    assert torch.isclose(together.weights, undropped.weights).all(1).tolist() == [False, False, False, True]


def test_dropout_cuts_each_members_own_share_of_training_rows_only(monkeypatch):
    architecture, start, sample = problem("nn2")
    rates, seen, forward = np.array([0.0, 0.2, 0.4, 0.6]), [], Architecture.forward
    monkeypatch.setattr(Architecture, "forward", lambda *given: seen.append(given[4][0]) or forward(*given))
    settings = replace(SETTINGS, dropout=rates, sigmoid=np.ones(4, bool))
    train_population(architecture, start, settings, sample, 10, seed=0)
    training, validation = torch.stack(seen, 1).split(48, dim=2)
    assert (training == 0).flatten(1).double().mean(1).tolist() == pytest.approx(rates, abs=0.015)
    assert training.flatten(1).mean(1).tolist() == pytest.approx([1] * 4, abs=0.03)
    assert (validation == 1).all()
    assert not torch.equal(seen[0], seen[1])


def test_paths_resume_from_the_shared_past():
    architecture, start, sample = problem("lstm", members=2)
    past, paths = sample.inputs[:1], sample.inputs[1:4]
    whole, _ = architecture.forward(start, 1, torch.cat([past.expand(3, -1, -1), paths], 1))
    resumed, _ = architecture.forward(start, 1, paths, start=architecture.forward(start, 1, past)[1])
    torch.testing.assert_close(resumed.view(2, 3, 6), whole.view(2, 3, 12)[:, :, 6:])


def test_a_diverged_member_loses_without_harming_the_others():
    architecture, start, sample = problem("nn1")
    healthy = train_population(architecture, start, SETTINGS, sample, 30, seed=0)
    start[2] = torch.nan
    trained = train_population(architecture, start, SETTINGS, sample, 30, seed=0)
    assert trained.loss.tolist() == pytest.approx([*healthy.loss[:2], np.inf, healthy.loss[3]])
