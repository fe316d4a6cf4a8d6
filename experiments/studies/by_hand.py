"""One RNN unit worked by hand, forward and back through time, against the library."""

import jax
import numpy as np
from figure import save

from seqjax import find_cell
from seqjax.report.plots import Chart, Line
from seqjax.scan import scan

XS = np.array([1.0, 0.5, -1.0, 0.0, 2.0, -0.5])
W_X, W_H, BIAS, TARGET = 0.3116, 0.8, 0.0, 1.0
STEPS = np.arange(len(XS)) + 1


def by_hand() -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
    """h[t] = tanh(w_x x[t] + w_h h[t-1] + b), and the loss is (h[last] - target)^2 / 2."""
    h = [0.0]
    for x in XS:
        h.append(np.tanh(W_X * x + W_H * h[-1] + BIAS))
    d_h, d_sums = h[-1] - TARGET, np.zeros(len(XS))
    for t in reversed(range(len(XS))):
        d_sums[t] = d_h * (1 - h[t + 1] ** 2)
        d_h = d_sums[t] * W_H
    # A weight is used at every step, so its gradient is a sum over them.
    return (
        np.array(h[1:]),
        d_sums * W_X,
        {"x": d_sums @ XS, "h": d_sums @ h[:-1], "bias": d_sums.sum()},
    )


def by_library() -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
    def loss(weights: dict, xs: jax.Array) -> tuple[jax.Array, jax.Array]:
        states = scan(find_cell("rnn"), {"mix": weights}, xs[None, :, None])[0].ravel()
        return (states[-1] - TARGET) ** 2 / 2, states

    weights = {"x": np.array([[W_X]]), "h": np.array([[W_H]]), "bias": np.array([BIAS])}
    (d_weights, d_xs), states = jax.grad(loss, (0, 1), has_aux=True)(weights, XS)
    return np.array(states), np.array(d_xs), {name: d.item() for name, d in d_weights.items()}


if __name__ == "__main__":
    hand, library = by_hand(), by_library()
    for name in hand[2]:
        print(f"d loss / d {name:4}  by hand {hand[2][name]:+.6f}  library {library[2][name]:+.6f}")
    charts = [
        Chart(
            [Line("library", STEPS, library[i]), Line("by hand", STEPS, hand[i], points=True)],
            "step",
            label,
        )
        for i, label in enumerate(["state", "d loss / d input"])
    ]
    save(__file__, *charts)
