"""The newer cells against transcriptions of their papers' equations, in values and gradients.

These use no code of the library, and where they can, another form: attention for a matrix memory,
and no stabilizer for an exponential gate.
"""

from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn import sigmoid, silu, softplus, standardize

import seqjax
from seqjax.scan import scan

EXAMPLES = Path(__file__).parents[2] / "experiments/cells"
STEPS, FEATURES, HIDDEN, HEADS = 6, 3, 8, 4


def looped(step, state, *inputs):
    return jax.lax.scan(lambda state, given: step(state, *given), state, inputs)[1]


def by_head(array):
    return array.reshape(STEPS, HEADS, -1).swapaxes(0, 1)


def joined(heads):
    return heads.swapaxes(0, 1).reshape(STEPS, -1)


def rms(x):
    return x / jnp.sqrt((x**2).mean(-1, keepdims=True) + 1e-5)


def decays(log_decay):
    """For each head, the product of the decays after step j, up to step i."""
    sums = log_decay.T.cumsum(1)
    return jnp.tril(jnp.exp(jnp.tril(sums[:, :, None] - sums[:, None])))


def lstm_ln(w, x):
    def step(state, x):
        h, c = state
        gates = standardize(x @ w.input) * w.input_gain + standardize(h @ w.state) * w.state_gain
        i, f, g, o = (gates + w.bias).reshape(4, -1)
        c = sigmoid(f) * c + sigmoid(i) * jnp.tanh(g)
        h = sigmoid(o) * jnp.tanh(standardize(c) * w.cell_gain + w.cell_bias)
        return (h, c), h

    return looped(step, (jnp.zeros(HIDDEN),) * 2, x)


def slstm(w, x):
    def head(inputs, recurrent):
        def step(state, given):
            h, c, n = state
            i, f, z, o = (given + h @ recurrent).reshape(4, -1)
            c, n = sigmoid(f) * c + jnp.exp(i) * jnp.tanh(z), sigmoid(f) * n + jnp.exp(i)
            return (sigmoid(o) * c / n, c, n), sigmoid(o) * c / n

        return looped(step, (jnp.zeros(HIDDEN // HEADS),) * 3, inputs)

    return joined(jax.vmap(head)(by_head(x @ w.input + w.bias), w.state))


def mingru(w, x):
    z, candidate = sigmoid(x @ w.gate + w.gate_bias), x @ w.candidate + w.candidate_bias
    return jnp.einsum("hij,jh->ih", decays(jnp.log(1 - z)), z * candidate)


def lru(w, x):
    log_eigenvalues = -jnp.exp(w.nu) + 1j * jnp.exp(w.theta)
    powers = decays(jnp.tile(log_eigenvalues, (STEPS, 1)))
    h = jnp.einsum("hij,jh->ih", powers, jnp.exp(w.gamma) * (x @ (w.b_real + 1j * w.b_imag)))
    return (h @ (w.c_real + 1j * w.c_imag)).real + x @ w.d


def rglru(w, x):
    u = x @ w.input
    r = sigmoid(joined(by_head(u) @ w.recurrence) + w.recurrence_bias)
    i = sigmoid(joined(by_head(u) @ w.write) + w.write_bias)
    a = sigmoid(-w.rate) ** (8 * r)
    return jnp.einsum("hij,jh->ih", decays(jnp.log(a)), jnp.sqrt(1 - a**2) * i * u)


def mlstm(w, x):
    q, k, v = (by_head(x @ matrix) for matrix in (w.q, w.k, w.v))
    gates = decays(jnp.log(sigmoid(x @ w.forget + w.forget_bias)))
    scores = q @ k.mT / k.shape[2] ** 0.5 * gates * jnp.exp(x @ w.input + w.input_bias).T[:, None]
    h = scores @ v / jnp.maximum(abs(scores.sum(2, keepdims=True)), 1)
    return sigmoid(x @ w.output) * w.gain * joined(standardize(h, algorithm="stable"))


def mamba2(w, x):
    u, dt = by_head(silu(x @ w.u)), softplus(x @ w.dt + w.dt_bias)
    scores = silu(x @ w.c) @ silu(x @ w.b).T * decays(-dt * jnp.exp(w.log_rate)) * dt.T[:, None]
    return w.gain * rms(joined(scores @ u + w.skip[:, None, None] * u) * silu(x @ w.gate))


def deltanet(w, x, most=1):
    def step(memory, q, k, v, alpha, beta):
        q, k = (each / jnp.sqrt(each @ each + 1e-6) for each in (q, k))
        erasing = jnp.eye(len(k)) - beta * jnp.outer(k, k)
        memory = alpha * memory @ erasing + beta * jnp.outer(v, k)
        return memory, memory @ q / len(q) ** 0.5

    q, k, v = (by_head(silu(x @ matrix)) for matrix in (w.q, w.k, w.v))
    alpha = jnp.exp(-jnp.exp(w.log_rate) * softplus(x @ w.dt + w.dt_bias))
    given = q, k, v, alpha.T, most * sigmoid(x @ w.beta).T
    reads = jax.vmap(lambda *head: looped(step, jnp.zeros((q.shape[2],) * 2), *head))(*given)
    return w.gain * joined(rms(reads)) * silu(x @ w.gate)


def indrnn(w, x):
    return looped(lambda h, a: (jax.nn.relu(a + w.u.clip(-1, 1) * h),) * 2, 0 * w.b, x @ w.w + w.b)


def cornn(w, x):
    def step(state, x):
        y, z = state
        z += 0.3 * (jnp.tanh(jnp.hstack([x, y, z]) @ w.w + w.b) - y - z)
        return (y + 0.3 * z, z), y + 0.3 * z

    return looped(step, (0 * w.b,) * 2, x)


def peephole(w, x):
    def step(state, x):
        (h, c), (to_i, to_f, to_o) = state, w.peepholes
        i, f, g, o = (jnp.hstack([x, h]) @ w.gates + w.b).reshape(4, -1)
        new = sigmoid(f + to_f * c) * c + sigmoid(i + to_i * c) * jnp.tanh(g)
        h = sigmoid(o + to_o * new) * jnp.tanh(new) @ w.project
        return (h, 0.1 * c + 0.9 * new), h

    return looped(step, (jnp.zeros(5), jnp.zeros(HIDDEN)), x)


@pytest.mark.parametrize(
    ("name", "options", "equations"),
    [
        *(
            (f.__name__, {}, f)
            for f in (lstm_ln, slstm, mingru, lru, rglru, mlstm, mamba2, deltanet)
        ),
        ("deltanet", {"negative_eigenvalues": True}, lambda w, x: deltanet(w, x, most=2)),
        ("indrnn.py:indrnn", {}, indrnn),
        ("cornn.py:cornn", {"dt": 0.3}, cornn),
        ("peephole_lstm.py:lstm", {"projection": 5}, peephole),
    ],
)
def test_a_cell_computes_its_equations(name, options, equations):
    cell = seqjax.find_cell(f"{EXAMPLES}/{name}" if ":" in name else name).with_options(**options)
    rng = np.random.default_rng(0)
    first = cell.initial_weights(FEATURES, HIDDEN, rng)
    trained = {part: first[part] for part in ("matrices", "params")}
    trained = jax.tree.map(lambda w: w + rng.normal(0, 0.2, w.shape).astype("f"), trained)
    xs = rng.standard_normal((2, STEPS, FEATURES), np.float32)

    def results(run):
        def loss(trained, xs):
            outputs = run(trained, xs)
            return jnp.sin(outputs).sum(), outputs

        return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1), has_aux=True))(trained, xs))

    def transcribed(trained, xs):
        w = SimpleNamespace(**trained["matrices"], **trained["params"])
        return jax.vmap(lambda x: equations(w, x))(xs)

    with jax.numpy_rank_promotion("allow"):
        expected = results(transcribed)
    found = results(lambda trained, xs: scan(cell, first | trained, xs)[0])
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3 * abs(theirs).max() + 1e-4)
