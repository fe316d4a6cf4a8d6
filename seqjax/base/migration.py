"""Opens runs of format 1. Each function takes a file's content as stored, and gives today's.

Format 1 listed its weights in the order of their names. So if a built-in model's attribute is ever
renamed, the old name must be mapped here; the stored runs among the tests will say so.
"""

import json
import math
from pathlib import Path
from typing import Any

FORMAT = 2
_HIGHER_IS_BETTER = ["accuracy", "macro_f1", "analogies", "word_pairs", "bleu", "chrf"]


def record(stored: dict[str, Any]) -> dict[str, Any]:
    """config.json."""
    if stored["format"] > 1:
        return stored
    settings, hashes = dict(stored["settings"]), dict(stored["hashes"])
    if "tokenizer" in settings:
        settings["tokenizer_version"] = 1
    if stored["task"] == "sentiment":
        settings |= {"label_type": "multiclass", "metric": "accuracy"}
    if stored["task"] == "forecast":
        settings |= dict.fromkeys(["opening_times", "padding", "profiles", "combine"], False)
        settings |= {"long_season": 0, "fill": "none"}
    return stored | {"settings": settings, "code": {"model": hashes.pop("model")}, "hashes": hashes}


def metrics(stored: dict[str, Any]) -> dict[str, Any]:
    older = {"higher_is_better": _HIGHER_IS_BETTER, "baselines_are_models": True, "remarks": []}
    return older | stored


def tokenizer(stored: dict[str, Any]) -> dict[str, Any]:
    return {"version": 1} | stored


def fitted(plain: dict[str, Any], arrays: dict[str, Any]) -> None:
    """fitted.json and fitted.npz, in place. They had few of the values seen, and no ranges."""
    import numpy as np

    if "seen_at" not in arrays:
        return
    for column in plain["columns"]:
        column.pop("never_negative", None)
    if plain["clock"]["unit"] == "business day":
        plain["clock"] = {"unit": "day", "period": 7, "open": [0, 1, 4, 5, 6]}
    for name in [name.removesuffix("low") for name in arrays if name.endswith(".low")]:
        arrays |= {f"{name}minimum": arrays[f"{name}low"], f"{name}maximum": arrays[f"{name}high"]}
    steps = arrays["seen_at"] - arrays["seen_at"][:, :1]
    lengths = steps[:, -1] + 1
    values = np.full(lengths.sum(), np.nan, np.float32)
    values[steps + (lengths.cumsum() - lengths)[:, None]] = arrays["seen_values"]
    arrays |= {
        "seen_firsts": arrays["seen_at"][:, 0],
        "seen_lengths": lengths,
        "seen_values": values,
    }


def progress(checkpoint: Path) -> dict[str, Any]:
    older = checkpoint / "position/metadata"
    return json.loads((older if older.exists() else checkpoint / "progress.json").read_bytes())


def weights(stored: Any, like: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's best weights, by the names of `like`."""
    return dict(zip(like, stored, strict=False)) if isinstance(stored, list) else stored


def state(stored: Any, like: dict[str, Any], weights: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's training state, by the names of `like`. `weights` include frozen ones.

    The order was parameters, their average, the optimizer's state, the plateau's, the step, and the
    carry. A tree of parameters was one row of all matrices, one vector of the rest, and the table.
    """
    if not isinstance(stored, list):
        return stored
    if "params.inputs" in like:  # word2vec's tables were as they are.
        return dict(zip(like, stored, strict=False))
    matrices = [name for name, w in weights.items() if w.ndim > 1 and name != "table"]
    groups = [
        matrices,
        [n for n, w in weights.items() if w.ndim < 2],
        list(weights.keys() & {"table"}),
    ]
    arrays, found, first = (
        list(stored),
        {},
        next(name for name in like if name.startswith("params.")),
    )
    for name in reversed([name for name in like if name.startswith("carry.")]):
        found[name] = arrays.pop()
    found["step"] = arrays.pop()
    suffix = first.removeprefix("params")
    for name in sorted(like, key=lambda name: name.startswith("opt_state")):
        if name.endswith(".count"):
            found[name] = arrays.pop(0)
        elif name.endswith(suffix):
            for group in filter(None, groups):
                flat = arrays.pop(0).ravel()
                for member in group:
                    shape, key = weights[member].shape, f"{name.removesuffix(suffix)}.{member}"
                    found[key], flat = (
                        flat[: math.prod(shape)].reshape(shape),
                        flat[math.prod(shape) :],
                    )
    return {name: found[name] for name in like if name in found}
