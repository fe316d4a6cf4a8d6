"""Settings of the tasks whose examples are dealt into training, validation and test data."""

import re
from collections.abc import Collection

from seqjax.base.errors import UserError
from seqjax.base.settings import Settings, setting, spell

PARTS = ("train", "valid", "test")
# What people call them.
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(["val", "valid", "validation", "dev"], "valid")


def part_named(file_name: str) -> str | None:
    """The one part that a name such as ptb.valid.txt or test_2016.csv speaks of."""
    words = re.findall("[a-z]+", file_name.lower())
    parts = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return parts.pop() if len(parts) == 1 else None


class FoldsConfig(Settings):
    title = "Folds"

    folds: int | None = setting(
        None, "In an ablation, train on this many splits and pool them.", at_least=2, at_most=100
    )
    fold: int | None = setting(None, "Run only this one of them, counted from 1.", at_least=1)

    def check(self) -> None:
        super().check()
        if self.fold and self.fold > (self.folds or 0):
            raise UserError(f"--fold={self.fold} needs --folds of at least that.")


class SplitConfig(FoldsConfig):
    title = "Splits"

    valid_data: str = setting("", "Validation data, in the form of --data.")
    test_data: str = setting("", "Test data, in the form of --data.")
    split: tuple[float, ...] | None = setting(
        None,
        "Shares of --data to train, validate and test on. Leave out the share of a part that is "
        "given.",
        above=0,
        below=1,
    )
    split_seed: int = setting(0, "Seed of that split.", at_least=0, below=2**31)

    def check(self) -> None:
        super().check()
        if self.split is not None and (
            len(self.split) not in (2, 3) or abs(sum(self.split) - 1) > 0.011
        ):
            raise UserError(
                f"--split={spell(self.split)}: give fractions that sum to 1, as in 0.8,0.1,0.1."
            )

    def unused(self) -> dict[str, str]:
        names: tuple[str, ...] = (
            ("split", "split_seed") if self.valid_data and self.test_data else ()
        )
        names = names[:1] if self.folds else names
        return super().unused() | dict.fromkeys(names, "--valid_data and --test_data")

    def on_split(self, given: Collection[str]) -> list[str]:
        """A folder may bring all parts, which `unused` cannot know before it is read."""
        is_ignored = self.split and len(given) == len(PARTS)
        return ["--split has no effect, since all parts are given"] if is_ignored else []

    def shares(self, missing: list[str], held_out: float) -> dict[str, float]:
        """The share of the training data for each missing part. By default they take `held_out`."""
        if not missing or self.split is None:
            return {part: held_out / len(missing) for part in missing}
        if len(self.split) == 2 and len(missing) == 2:
            raise UserError(
                f"--split={spell(self.split)} leaves nothing to test on. Give three shares, or "
                "--test_data."
            )
        named = dict(zip(PARTS if self.split[2:] else ["train", *missing], self.split, strict=True))
        whole = sum(named[part] for part in ("train", *missing))
        return {part: named[part] / whole for part in missing}
