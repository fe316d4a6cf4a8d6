"""A training step in PyTorch, Keras or Flax, with each one's fastest settings."""

import os
import sys
from collections.abc import Callable

import numpy as np
from cases import Case, serve

STEPS_A_CALL = 8


def torch_step(case: Case, x: np.ndarray, y: np.ndarray) -> Callable[[int], None] | None:
    import torch

    if case.recurrent_dropout:
        return None
    torch.set_flush_denormal(True)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    kind = {"rnn": torch.nn.RNN, "gru": torch.nn.GRU, "lstm": torch.nn.LSTM}[case.cell]
    directions = 1 + case.bidirectional
    layer = kind(case.features, case.hidden, case.layers, bidirectional=case.bidirectional)
    layer, head = layer.to(device), torch.nn.Linear(case.hidden * directions, 1).to(device)
    adam = torch.optim.Adam([*layer.parameters(), *head.parameters()], fused=True)
    inputs = torch.tensor(x, device=device).transpose(0, 1).contiguous()
    targets = torch.tensor(y, device=device)
    # Padding comes last, so reading each sequence's last output is as good as packing, and faster.
    ends = torch.tensor(case.lengths() - 1), torch.arange(case.batch)

    def run(steps: int) -> None:
        for _ in range(steps):
            adam.zero_grad()
            outputs, final = layer(inputs)
            last = (final[0] if case.cell == "lstm" else final)[-directions:]
            last = [outputs[ends]] if case.masked else last
            loss = torch.nn.functional.mse_loss(head(torch.cat([*last], 1)), targets)
            loss.backward()
            adam.step()
        loss.item()

    return run


def keras_step(case: Case, x: np.ndarray, y: np.ndarray) -> Callable[[int], int]:
    import keras

    layers = keras.layers
    kind = {"rnn": layers.SimpleRNN, "gru": layers.GRU, "lstm": layers.LSTM}[case.cell]
    model = keras.Sequential([keras.Input(x.shape[1:]), *[layers.Masking()] * case.masked])
    for above in reversed(range(case.layers)):
        layer = kind(
            case.hidden, recurrent_dropout=case.recurrent_dropout, return_sequences=above > 0
        )
        model.add(layers.Bidirectional(layer) if case.bidirectional else layer)
    model.add(layers.Dense(1))
    jit = sys.argv[1].endswith("-xla") or "auto"
    model.compile("adam", "mse", jit_compile=jit, steps_per_execution=STEPS_A_CALL)
    batch = tuple(map(keras.ops.convert_to_tensor, (x * case.mask()[..., None], y)))
    resident = None
    if keras.backend.backend() == "tensorflow":
        import tensorflow

        resident = tensorflow.data.Dataset.from_tensors(batch).repeat()

    def run(steps: int) -> int:
        steps *= STEPS_A_CALL
        model.fit(
            resident or (batch for _ in range(steps)),
            steps_per_epoch=steps,
            verbose=0,
            shuffle=False,
        )
        return steps

    return run


def flax_step(case: Case, x: np.ndarray, y: np.ndarray) -> Callable[[int], None] | None:
    """nnx.RNN, with many steps in a call. Sharded, each core takes a share of the batch."""
    import jax
    import optax
    from flax import nnx

    count = jax.device_count()
    if case.recurrent_dropout or case.layers > 1 or case.bidirectional or case.batch % count:
        return None
    kind = {"rnn": nnx.SimpleCell, "gru": nnx.GRUCell, "lstm": nnx.OptimizedLSTMCell}[case.cell]
    rngs, adam = nnx.Rngs(0), optax.adam(1e-3)
    layer = nnx.RNN(kind(case.features, case.hidden, rngs=rngs), return_carry=True)
    graph, params, rest = nnx.split(
        nnx.List([layer, nnx.Linear(case.hidden, 1, rngs=rngs)]), nnx.Param, ...
    )

    def loss(params: nnx.State, x: jax.Array, y: jax.Array, lengths: jax.Array) -> jax.Array:
        layer, head = nnx.merge(graph, params, rest, copy=True)
        last = jax.tree.leaves(layer(x, seq_lengths=lengths if case.masked else None)[0])[-1]
        return ((head(last) - y) ** 2).mean()

    def train(state: tuple, steps: jax.Array, batch: tuple) -> tuple:
        def step(_: int, state: tuple) -> tuple:
            gradient = jax.lax.pmean(jax.grad(loss)(state[0], *batch), "batch")
            updates, moments = adam.update(gradient, state[1])
            return optax.apply_updates(state[0], updates), moments

        return jax.lax.fori_loop(0, steps, step, state)

    mesh, whole, split = jax.make_mesh((count,), ("batch",)), jax.P(), jax.P("batch")
    specs = {"in_specs": (whole, whole, split), "out_specs": whole, "check_vma": False}
    mapped = jax.jit(jax.shard_map(train, mesh=mesh, **specs))
    state = jax.device_put((params, adam.init(params)), jax.NamedSharding(mesh, whole))
    batch = jax.device_put((x, y, case.lengths()), jax.NamedSharding(mesh, split))

    def run(steps: int) -> None:
        jax.block_until_ready(mapped(state, steps, batch))

    return run


if __name__ == "__main__":
    library, _, variant = sys.argv[1].partition("-")
    os.environ["KERAS_BACKEND"] = variant.partition("-")[0]
    if variant == "sharded":
        os.environ["JAX_NUM_CPU_DEVICES"] = str(os.process_cpu_count())
    serve({"torch": torch_step, "keras": keras_step, "flax": flax_step}[library])
