from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from seqjax.base.errors import Diverged, UserError
from seqjax.tasks.arrays import TaskConfig
from seqjax.training import checkpoints
from seqjax.training.batches import shuffled
from seqjax.training.config import OPTIMIZERS
from seqjax.training.loop import train_model
from seqjax.training.weights import by_name

POINTS = np.random.default_rng(0).normal(3, 1, (7, 1, 2)).astype("f")


class Config(TaskConfig):
    metrics = {"error": "lower", "f1": "higher"}
    optimizer, schedule, clip_norm, epochs, average = "adam", "constant", 0, 5, 0


class Centre(nnx.Module):
    def __init__(self):
        self.point = nnx.Param(np.ones((1, 2), "f"))

    def __call__(self, points):
        return ((points - self.point[...][None]) ** 2).sum((1, 2))


class Deep(nnx.Module):
    """Adafactor factors only matrices of 128 by 128 or more."""

    def __init__(self):
        rngs = nnx.Rngs(0)
        self.embedding = nnx.Linear(2, 130, rngs=rngs)
        self.hidden = nnx.List([nnx.Linear(130, 128, rngs=rngs), nnx.Linear(128, 5, rngs=rngs)])
        self.head = nnx.Linear(5, 1, rngs=rngs)

    def __call__(self, points):
        x = self.embedding(points[:, 0])
        for layer in self.hidden:
            x = layer(jnp.tanh(x / 4))
        return (self.head(x)[:, 0] - points[:, 0].prod(1)) ** 2


def loss_fn(model, batch, key, carry):
    points, real = batch
    return jnp.where(real, model(points), 0).sum(), real.sum(), carry


def gather(points, examples):
    return points[examples], examples >= 0


def fit(folder, scores=None, metric="error", model=Centre, points=POINTS, **settings):
    """Full batches, which do not divide among the devices. `scores` script validation."""
    config, script = Config(**settings).sized_for(len(points), len(points), 0), iter(scores or ())
    batches = shuffled(points, gather, np.arange(len(points)), config)
    validate = (lambda weights: {metric: next(script)}) if scores else None
    return train_model(model(), loss_fn, batches, config, folder, validate)


def column(snapshot, name):
    return [row[name] for row in snapshot.progress.history]


def matrices(params):
    return jax.tree.map(lambda param: param.ndim == 2, params)


def orthogonalized(matrix, _):
    """Newton-Schulz acts on each singular value alone."""
    left, values, right = jax.numpy.linalg.svd(matrix, full_matrices=False)
    values = values / (values**4).sum() ** 0.25
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return 0.2 * max(matrix.shape) ** 0.5 * (left * values[None]) @ right


def hidden(params):
    return jax.tree.map_with_path(lambda at, p: at[0].key == "hidden" and p.ndim == 2, params)


ADAMW = optax.adamw(0.01, eps=1e-7, weight_decay=0.3, mask=matrices)
MUON = optax.chain(
    optax.trace(0.95, nesterov=True),
    optax.stateless_with_tree_map(orthogonalized),
    optax.add_decayed_weights(0.3),
    optax.scale(-0.01),
)
DECAY = {"weight_decay": 0.3}
REFERENCES = [
    ("sgd", {}, optax.sgd(0.01)),
    ("sgd", {"clip_norm": 0.5}, optax.chain(optax.clip_by_global_norm(0.5), optax.sgd(0.01))),
    ("momentum", {"momentum": 0.5, "nesterov": True}, optax.sgd(0.01, 0.5, True)),
    ("rmsprop", {"rho": 0.7}, optax.rmsprop(0.01, 0.7, 1e-7)),
    ("adam", {"beta1": 0.5, "beta2": 0.6}, optax.adam(0.01, 0.5, 0.6, 1e-7)),
    ("adamw", DECAY, ADAMW),
    ("muon", DECAY, optax.partition({True: MUON, False: ADAMW}, hidden)),
    ("lion", DECAY, optax.lion(0.01, **DECAY, mask=matrices)),
    ("lamb", DECAY, optax.lamb(0.01, eps=1e-7, **DECAY, mask=matrices)),
    ("adagrad", {}, optax.adagrad(0.01)),
    ("adafactor", {}, optax.adafactor(0.01)),
    ("own.py:make", {}, optax.novograd(0.01)),
    ("own.py:ready", {}, optax.yogi(0.02)),
]


def test_every_optimizer_has_a_reference():
    assert set(OPTIMIZERS) <= {name for name, *_ in REFERENCES}


@pytest.mark.parametrize(("name", "settings", "reference"), REFERENCES)
def test_steps_on_the_mesh_equal_plain_optax_on_the_whole_batch(
    tmp_path, name, settings, reference
):
    Path("own.py").write_text(
        "import optax\nready = optax.yogi(0.02)\n"
        "def make(learning_rate): return optax.novograd(learning_rate)"
    )
    graphdef, state = nnx.split(Deep())
    start = params = nnx.to_pure_dict(state)

    @jax.jit
    def step(params, state):
        grads = jax.grad(lambda p: nnx.merge(graphdef, p)(POINTS).mean())(params)
        updates, state = reference.update(grads, state, params)
        return optax.apply_updates(params, updates), state

    state = reference.init(params)
    for _ in range(3):
        params, state = step(params, state)
    found = fit(tmp_path, model=Deep, optimizer=name, learning_rate=0.01, epochs=3, **settings).best
    for weight, expected in by_name(params).items():
        moved = np.linalg.norm(expected - by_name(start)[weight])
        assert np.linalg.norm(found[weight] - expected) < 0.01 * moved


def test_the_last_partial_batch_counts_once(tmp_path):
    end = fit(tmp_path, optimizer="sgd", learning_rate=1e-12, batch_size=3, epochs=1)
    assert column(end, "train_loss") == [pytest.approx(((POINTS - 1) ** 2).sum() / 7, rel=1e-5)]


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [("cosine", [0.5, 1, 0.85355, 0.5, 0.14645]), ("linear", [0.5, 1, 0.75, 0.5, 0.25])],
)
def test_a_schedule_warms_up_then_falls(tmp_path, schedule, rates):
    end = fit(tmp_path, schedule=schedule, learning_rate=1, warmup_steps=1)
    assert column(end, "learning_rate") == pytest.approx(rates, abs=1e-4)


def test_a_plateau_halves_the_rate(tmp_path):
    end = fit(tmp_path, [3.0, 2.0, 2.0, 2.5, 1.0], schedule="plateau", learning_rate=1)
    assert column(end, "learning_rate") == [1, 1, 1, 1, 0.5]


@pytest.mark.parametrize(("patience", "epochs"), [(2, 4), (0, 5)])
@pytest.mark.parametrize(("metric", "sign"), [("error", 1), ("f1", -1)])
def test_early_stopping_keeps_the_best_weights(tmp_path, patience, epochs, metric, sign):
    scores = [sign * score for score in (3.0, 1.0, 2.0, 1.0, 4.0)]
    end = fit(tmp_path / "scripted", scores, metric, patience=patience)
    assert (len(end.progress.history), end.progress.best_epoch) == (epochs, 2)
    after_two = fit(tmp_path / "short", epochs=2).best
    np.testing.assert_equal(checkpoints.best_weights(tmp_path / "scripted"), after_two)


def test_the_average_lags_the_weights(tmp_path):
    end = fit(tmp_path, optimizer="sgd", average=0.9, epochs=2)
    expected = 0.1 * (1 + 0.2 * (POINTS.mean(0) - 1)) + 0.9 * end.state.params["point"]
    np.testing.assert_allclose(end.best["point"], expected, rtol=1e-5)


def test_divergence_says_when_and_keeps_a_good_checkpoint(tmp_path):
    with pytest.raises(Diverged, match=r"at step 3, in epoch 3\. Try a lower --learning_rate"):
        fit(tmp_path, optimizer="sgd", learning_rate=1e10)
    assert np.isfinite(checkpoints.best_weights(tmp_path)["point"]).all()


def test_a_nan_validation_score_does_not_evict_the_best(tmp_path):
    with pytest.raises(Diverged, match="validation score .* epoch 2"):
        fit(tmp_path / "lost", [1.0, np.nan])
    kept = checkpoints.best_weights(tmp_path / "lost")
    np.testing.assert_equal(kept, fit(tmp_path / "short", epochs=1).best)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_resumed_fit_repeats_no_step(tmp_path, optimizer):
    settings = {"model": Deep, "optimizer": optimizer, "batch_size": 3}
    fit(tmp_path / "resumed", epochs=2, **settings)
    resumed, unbroken = (fit(tmp_path / name, **settings) for name in ("resumed", "unbroken"))
    np.testing.assert_equal(resumed.best, unbroken.best)
    assert column(resumed, "train_loss") == column(unbroken, "train_loss")


def test_other_hyperparameters_do_not_compile_again(tmp_path, compilations):
    fit(tmp_path / "first")
    compilations.clear()
    fit(tmp_path / "second", learning_rate=0.5, clip_norm=2, beta1=0.1, epochs=3)
    assert not compilations


def test_a_long_batch_in_pieces_gives_the_step_of_the_whole(tmp_path):
    points = np.random.default_rng(0).normal(3, 1, (1001, 1, 2)).astype("f")
    end = fit(tmp_path, points=points, optimizer="sgd", epochs=1)
    np.testing.assert_allclose(end.best["point"], 1 + 0.2 * (points.mean(0) - 1), rtol=1e-5)


def test_a_checkpoint_with_other_names_is_refused(tmp_path):
    class Renamed(nnx.Module):
        def __init__(self):
            self.centre = nnx.Param(np.ones((1, 2), "f"))

    fit(tmp_path, epochs=1)
    for change in ({"optimizer": "sgd"}, {"model": Renamed}):
        with pytest.raises(UserError, match="is not of this run"):
            fit(tmp_path, **change)
