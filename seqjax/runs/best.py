"""An ablation's best arm, as its folder records it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from seqjax.base.errors import UserError, listing
from seqjax.base.files import explaining_damage, read_json, write_json

FILE = "best.json"


def save(ablation: Path, arms: Mapping[str, Sequence[Path]]) -> None:
    """`arms` has the runs of the best arm of each group."""
    places = {
        name: [os.path.relpath(run.resolve(), ablation.resolve()) for run in runs]
        for name, runs in arms.items()
    }
    write_json(ablation / FILE, places)


def find(ablation: Path, place: str) -> tuple[str, list[Path]]:
    """Its name, and its runs from the best on."""
    with explaining_damage(place):
        arms = {
            name: [Path(os.path.normpath(ablation.resolve() / run)) for run in runs]
            for name, runs in read_json(ablation / FILE).items()
        }
    if not arms:
        raise UserError(f"Every arm of {place} diverged, so it has no model to use.")
    if len(arms) > 1:
        firsts = listing(runs[0] for runs in arms.values())
        raise UserError(f"The arms of {place} were ranked in groups. Give one run: {firsts}.")
    return arms.popitem()
