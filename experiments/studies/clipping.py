"""Exploding gradients: a ReLU RNN learns the adding problem by SGD, with and without clipping."""

import numpy as np
from adding import Adder, train
from figure import save

from seqjax.report.plots import Chart, Line

STEPS, LENGTH, RATE, GAIN = 300, 50, 0.05, 1.6

if __name__ == "__main__":
    losses, norms = [], []
    for label, clip_norm in {"no clipping": 0, "clipped at 1": 1}.items():
        model = Adder("rnn_relu", LENGTH)
        # Recurrent weights a little too large, as training can make them.
        model.layer.weights[0]["mix"]["h"][...] *= GAIN
        run = train(model, STEPS, optimizer="sgd", learning_rate=RATE, clip_norm=clip_norm)
        loss_sum, weight, norm, _ = np.hstack(list(run))
        steps = np.flatnonzero(np.isfinite(loss_sum + norm))
        label += f", NaN from step {len(steps) + 1}" * (len(steps) < STEPS)
        losses.append(Line(label, steps + 1, (loss_sum / weight)[steps]))
        norms.append(Line(label, steps + 1, norm[steps]))
        highest, last = losses[-1].y.max(), losses[-1].y[-1]
        print(f"{label}: highest loss {highest:.3g}, last {last:.3g}")
    save(
        __file__,
        Chart(losses, "step", "loss", log_y=True),
        Chart(norms, "step", "gradient norm", log_y=True),
    )
