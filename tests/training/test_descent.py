import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from seqjax.data.batching import shuffled_batches
from seqjax.errors import Diverged, UserError
from seqjax.training import checkpoints
from seqjax.training.config import OptimizerConfig
from seqjax.training.descent import start_descent
from seqjax.training.feeding import ByIndex
from seqjax.training.loop import Job, fit

POINTS = np.random.default_rng(0).normal(3, 1, (7, 1, 2)).astype("f")


class Centre(nnx.Module):
    def __init__(self):
        self.point = nnx.Param(np.ones((1, 2), "f"))

    def loss(self, points, examples, keys):
        errors = ((points[examples] - self.point[...][None]) ** 2).sum((1, 2))
        return jnp.where(examples >= 0, errors, 0).sum(), (examples >= 0).sum(dtype=jnp.float32)


def job(scores=None, **settings):
    """Full batches of 7, which do not divide among the devices. `scores` script validation."""
    settings = {
        "optimizer": "adam",
        "schedule": "constant",
        "clip_norm": 0,
        "epochs": 5,
        "average": 0,
    } | settings
    config = OptimizerConfig(**settings).sized_for(7, 7, 0)
    method, state, constants = start_descent(Centre(), Centre.loss, POINTS, config)
    script = iter(scores or ())
    return Job(
        method=method,
        state=state,
        constants=constants,
        plan=functools.partial(
            shuffled_batches, np.arange(7), config.batch_size, config.steps_per_epoch, 0
        ),
        validate=(lambda weights: {"error": next(script)}) if scores else None,
        epochs=config.epochs,
        patience=config.patience,
        seed=0,
    )


def column(snapshot, name):
    return [row[name] for row in snapshot.position.history]


@pytest.mark.parametrize(
    ("settings", "reference"),
    [
        ({"optimizer": "sgd"}, optax.sgd(0.1)),
        (
            {"optimizer": "sgd", "clip_norm": 0.5},
            optax.chain(optax.clip_by_global_norm(0.5), optax.sgd(0.1)),
        ),
        ({"optimizer": "momentum", "momentum": 0.5, "nesterov": True}, optax.sgd(0.03, 0.5, True)),
        ({"optimizer": "rmsprop", "rho": 0.7}, optax.rmsprop(1e-3, 0.7, 1e-7)),
        ({"optimizer": "adam", "beta1": 0.5, "beta2": 0.6}, optax.adam(3e-3, 0.5, 0.6, 1e-7)),
        (
            {"optimizer": "adamw", "weight_decay": 0.3},
            optax.adamw(3e-3, eps=1e-7, weight_decay=0.3),
        ),
    ],
)
def test_steps_on_the_mesh_equal_plain_steps_on_the_whole_batch(tmp_path, settings, reference):
    point = np.ones((1, 2), "f")
    state = reference.init(point)
    for _ in range(5):
        change, state = reference.update(2 * (point - POINTS.mean(0)), state, point)
        point = point + change
    np.testing.assert_allclose(fit(job(**settings), tmp_path).best[0], point, rtol=1e-5)


def test_the_last_partial_batch_counts_once(tmp_path):
    end = fit(job(optimizer="sgd", learning_rate=1e-12, batch_size=3, epochs=1), tmp_path)
    assert column(end, "train_loss") == [pytest.approx(((POINTS - 1) ** 2).sum() / 7, rel=1e-5)]


def test_cosine_warms_up_then_falls(tmp_path):
    end = fit(job(schedule="cosine", learning_rate=1, warmup_steps=1, epochs=5), tmp_path)
    assert column(end, "learning_rate") == pytest.approx([0.5, 1, 0.85355, 0.5, 0.14645], abs=1e-4)


def test_a_plateau_halves_the_rate(tmp_path):
    end = fit(job([3.0, 2.0, 2.0, 2.5, 1.0], schedule="plateau", learning_rate=1), tmp_path)
    assert column(end, "learning_rate") == [1, 1, 1, 1, 0.5]


@pytest.mark.parametrize(("patience", "epochs"), [(2, 4), (0, 5)])
def test_early_stopping_keeps_the_best_weights(tmp_path, patience, epochs):
    end = fit(job([3.0, 1.0, 2.0, 1.0, 4.0], patience=patience), tmp_path / "scripted")
    assert (len(end.position.history), end.position.best_epoch) == (epochs, 2)
    after_two = fit(job(epochs=2), tmp_path / "short").best[0]
    np.testing.assert_array_equal(checkpoints.best_weights(tmp_path / "scripted")[0], after_two)


def test_the_average_lags_the_weights(tmp_path):
    end = fit(job(optimizer="sgd", average=0.9, epochs=2), tmp_path)
    first = 1 + 0.2 * (POINTS.mean(0) - 1)
    np.testing.assert_allclose(end.best[0], 0.1 * first + 0.9 * end.state.params[0], rtol=1e-5)


def test_divergence_says_when_and_keeps_a_good_checkpoint(tmp_path):
    with pytest.raises(Diverged, match=r"at step 3, in epoch 3\. Try a lower --learning_rate"):
        fit(job(optimizer="sgd", learning_rate=1e10), tmp_path)
    assert np.isfinite(checkpoints.best_weights(tmp_path)[0]).all()


def test_a_nan_validation_score_does_not_evict_the_best(tmp_path):
    with pytest.raises(Diverged, match="validation score .* epoch 2"):
        fit(job([1.0, np.nan]), tmp_path / "lost")
    kept = checkpoints.best_weights(tmp_path / "lost")[0]
    np.testing.assert_array_equal(kept, fit(job(epochs=1), tmp_path / "short").best[0])


def test_a_resumed_fit_repeats_no_step(tmp_path):
    whole = job(batch_size=3)
    fit(dataclasses.replace(whole, epochs=2), tmp_path / "resumed")
    resumed, unbroken = fit(whole, tmp_path / "resumed"), fit(whole, tmp_path / "unbroken")
    np.testing.assert_array_equal(resumed.best[0], unbroken.best[0])
    assert column(resumed, "train_loss") == column(unbroken, "train_loss")


def test_other_numbers_do_not_compile_again(tmp_path, compilations):
    first, second = job(), job(learning_rate=0.5, clip_norm=2, beta1=0.1, epochs=3)
    fit(first, tmp_path / "first")
    before = len(compilations)
    fit(second, tmp_path / "second")
    assert len(compilations) == before


def test_a_long_batch_in_pieces_gives_the_sums_of_the_whole():
    def sums(examples, keys):
        return {"count": (examples >= 0).sum(), "mixed": (keys * (examples + 1)).sum()}

    examples, keys = np.arange(300), np.arange(300) % 7
    assert ByIndex(divisible=True).summed(sums, examples, keys) == sums(examples, keys)


def test_a_checkpoint_of_another_shape_is_refused(tmp_path):
    fit(job(epochs=1), tmp_path)
    with pytest.raises(UserError, match="is not of this run"):
        fit(job(optimizer="sgd"), tmp_path)
