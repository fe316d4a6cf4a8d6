"""A training step of each newer cell in its public PyTorch code, with 4 heads.

Convolutions and output maps that a package adds are taken out, since seqjax has them in the block.
"""

import inspect
from collections.abc import Callable

import numpy as np
import torch
from cases import Case, serve
from torch import Tensor, nn
from torch.nn.functional import silu, softplus


class Wrapped(nn.Module):
    def __init__(self, call: Callable, *modules: nn.Module) -> None:
        super().__init__()
        self.call, self.parts = call, nn.ModuleList(modules)

    def forward(self, x: Tensor) -> Tensor:
        return self.call(x, *self.parts)


def slstm(width: int) -> nn.Module:
    from xlstm.blocks.slstm.cell import sLSTMCell, sLSTMCellConfig

    config = sLSTMCellConfig(hidden_size=width, num_heads=4, backend="vanilla", dtype="float32")

    def call(x: Tensor, gates: nn.Module, cell: nn.Module) -> Tensor:
        return cell(gates(x))[0].transpose(1, 2).flatten(2)

    return Wrapped(call, nn.Linear(width, 4 * width, bias=False), sLSTMCell(config))


def mingru(width: int) -> nn.Module:
    from minGRU_pytorch import minGRU

    return minGRU(width)


def lru(width: int) -> nn.Module:
    """LRU-pytorch's weights. Its own loop takes one example at a time, so this one is batched."""
    from LRU_pytorch import LRU

    def call(x: Tensor, w: nn.Module) -> Tensor:
        eigenvalues = torch.exp(torch.complex(-w.nu_log.exp(), w.theta_log.exp()))
        b, states = w.gamma_log.exp()[:, None] * w.B, [0]
        for given in torch.complex(x @ b.real.T, x @ b.imag.T).unbind(1):
            states.append(eigenvalues * states[-1] + given)
        h = torch.stack(states[1:], 1)
        return h.real @ w.C.real.T - h.imag @ w.C.imag.T + x @ w.D.T

    return Wrapped(call, LRU(width, width, width))


def rglru(width: int) -> nn.Module:
    from recurrentgemma.torch.layers import RGLRU

    def call(x: Tensor, first: nn.Module, cell: nn.Module) -> Tensor:
        return cell(first(x), torch.arange(x.shape[1]).expand(x.shape[:2]))[0]

    return Wrapped(call, nn.Linear(width, width, bias=False), RGLRU(width, 4))


def mlstm(width: int) -> nn.Module:
    from xlstm.xlstm_large.model import mLSTMBackendConfig, mLSTMLayer, mLSTMLayerConfig

    kernels = mLSTMBackendConfig(
        "chunkwise--native_autograd", autocast_kernel_dtype="float32", return_last_states=True
    )
    layer = mLSTMLayer(mLSTMLayerConfig(width, 4, qk_dim_factor=1, mlstm_backend=kernels))
    layer.out_proj = nn.Identity()
    return Wrapped(lambda x, layer: layer(x)[0], layer)


def mamba2(width: int) -> nn.Module:
    from transformers.models.mamba2.modeling_mamba2 import mamba2_chunk_scan

    def call(x: Tensor, first: nn.Module, norm: nn.Module) -> Tensor:
        u, gate, b, c, dt = first(x).split([width, width, 64, 64, 4], -1)
        u, b, c = silu(u).unflatten(2, (4, -1)), silu(b)[:, :, None], silu(c)[:, :, None]
        y = mamba2_chunk_scan(u, softplus(dt - 4), -torch.ones(4), b, c, 64, D=torch.ones(4))
        return norm(y.flatten(2) * silu(gate))

    return Wrapped(call, nn.Linear(width, 2 * width + 132, bias=False), nn.RMSNorm(width))


def deltanet(width: int) -> nn.Module:
    from transformers.models.qwen3_next.modeling_qwen3_next import torch_chunk_gated_delta_rule

    def call(x: Tensor, first: nn.Module, norm: nn.Module) -> Tensor:
        *wide, beta, dt = first(x).split([width] * 4 + [4, 4], -1)
        q, k, v, gate = (silu(each).unflatten(2, (4, -1)) for each in wide)
        rule = inspect.unwrap(torch_chunk_gated_delta_rule)
        y = rule(q, k, v, -softplus(dt - 4), beta.sigmoid(), use_qk_l2norm_in_kernel=True)[0]
        return (norm(y) * gate).flatten(2)

    return Wrapped(call, nn.Linear(width, 4 * width + 8, bias=False), nn.RMSNorm(width // 4))


def step(case: Case, x: np.ndarray, y: np.ndarray) -> Callable[[int], None]:
    torch.set_flush_denormal(True)
    layer, head = globals()[case.cell](case.hidden), nn.Linear(case.hidden, 1)
    adam = torch.optim.Adam([*layer.parameters(), *head.parameters()], fused=case.cell != "lru")
    inputs, targets = torch.tensor(x), torch.tensor(y)

    def run(steps: int) -> None:
        for _ in range(steps):
            adam.zero_grad()
            nn.functional.mse_loss(head(layer(inputs).mean(1)), targets).backward()
            adam.step()

    return run


if __name__ == "__main__":
    serve(step)
