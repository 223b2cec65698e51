import numpy as np
import pytest
import torch
from torch import nn

from paperdesk.errors import PaperdeskError
from paperdesk.signals.training import DivergedError, Training, predictor, train


def line():
    return nn.Linear(2, 1)


def squared_error(network, batch):
    return ((network(batch["x"])[:, 0] - batch["y"]) ** 2).mean()


def sample(count, slopes=(2.0, -1.0), seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 2))
    return {"x": x, "y": x @ slopes}


def test_it_finds_the_least_squares_line():
    settings = Training(epochs=40, batch_size=32, learning_rate=0.05)
    fitted = train(line, squared_error, sample(256), sample(64, seed=1), settings, seed=0)
    assert fitted.tensors["weight"][0] == pytest.approx([2, -1], abs=0.01)
    assert predictor(line, fitted.tensors)(np.array([[1.0, 1.0]]))[0] == pytest.approx(1, abs=0.02)


def test_it_stops_early_and_keeps_the_best_epoch():
    held_out = sample(64, slopes=(1.0, -0.5), seed=1)  # training passes this line on its way
    settings = Training(epochs=100, patience=3, batch_size=32, learning_rate=0.02)
    fitted = train(line, squared_error, sample(256), held_out, settings, seed=0)
    losses, best = fitted.details["validation_loss"], fitted.details["best_epoch"]
    assert 1 < best == np.argmin(losses) + 1 == len(losses) - 3
    errors = predictor(line, fitted.tensors)(held_out["x"])[:, 0] - held_out["y"]
    assert np.mean(errors**2) == pytest.approx(min(losses), rel=1e-4)


def test_averaged_weights_are_the_ones_validated_and_kept():
    steps, held_out = [], sample(64, seed=1)

    def recorded(network, batch):
        if network.training:
            steps.append(network.weight.detach().numpy().copy())
        return squared_error(network, batch)

    def fit(epochs):
        steps.clear()
        settings = Training(epochs=epochs, batch_size=32, learning_rate=0.05)
        return train(line, recorded, sample(128), held_out, settings, 0, "cpu", average_epochs=2)

    fitted = fit(3)
    fit(4)  # whose thirteenth step starts from the weights that the twelfth left
    expected = np.average(steps[1:13], axis=0, weights=np.exp(np.arange(12) / 8))
    assert fitted.tensors["weight"] == pytest.approx(expected, rel=1e-5)
    errors = predictor(line, fitted.tensors)(held_out["x"])[:, 0] - held_out["y"]
    assert np.mean(errors**2) == pytest.approx(fitted.details["validation_loss"][-1], rel=1e-4)


def test_validation_loss_is_weighted_across_batches():
    def weighted(network, batch):
        return (batch["weight"] * batch["y"]).sum() / batch["weight"].sum() + 0 * network.weight.sum()

    rows = {"y": np.array([1.0, 1.0, 5.0, 5.0]), "weight": np.array([3.0, 3.0, 1.0, 1.0])}
    fitted = train(line, weighted, rows, rows, Training(epochs=1, validation_batch_size=2), seed=0)
    assert fitted.details["validation_loss"] == [2.0]


def test_a_seed_fixes_the_fit_and_leaves_the_callers_state_alone():
    def fit(seed):
        return train(line, squared_error, sample(64), None, Training(epochs=2), seed).tensors["weight"]

    state, threads = torch.get_rng_state(), torch.get_num_threads()
    assert (fit(1) == fit(1)).all()
    assert (fit(1) != fit(2)).all()
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()


def test_batch_norm_never_meets_a_batch_of_one():
    def normalised():
        return nn.Sequential(nn.BatchNorm1d(2), line())

    fitted = train(normalised, squared_error, sample(33), sample(1), Training(epochs=1, batch_size=32), 0)
    assert fitted.tensors["0.running_mean"].any()


def test_a_loss_that_is_never_finite_is_an_error():
    with pytest.raises(DivergedError):
        train(line, squared_error, sample(8, slopes=(np.nan, 1)), None, Training(), seed=0)


def test_weights_of_another_shape_are_refused():
    with pytest.raises(PaperdeskError, match="do not fit Linear"):
        predictor(line, {"weight": np.zeros((1, 3)), "bias": np.zeros(1)})
