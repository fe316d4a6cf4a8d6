"""From files to a job that has passed every check."""

import dataclasses
import hashlib
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from seqjax.base.errors import UserError, listing
from seqjax.base.files import digest
from seqjax.data.splits import Hashes, given_parts, held_out_part, keys_seen, split_parts
from seqjax.data.tagged.reading import Tagged, files_by_part, read_tagged
from seqjax.tasks import task
from seqjax.tasks.tag import scores
from seqjax.tasks.tag.config import TagConfig
from seqjax.tasks.tag.features import FILE, Features
from seqjax.text.embedding import pretrained
from seqjax.text.entities import TagSet, has_entities
from seqjax.text.language_model import LanguageModel
from seqjax.text.standardise import normalised
from seqjax.text.vector_files import vector_file
from seqjax.text.vocabulary import UNKNOWN, inherited_coverage
from seqjax.training.memory import require_memory_for_network

_HELD_OUT, _MOST_TAGS = 0.2, 1000


@dataclasses.dataclass(frozen=True)
class Problem(task.Problem[TagConfig]):
    parts: dict[str, Tagged]
    seen: Hashes
    features: Features
    lexicon: dict[str, str]


def read(config: TagConfig, data: Any, valid_data: Any, test_data: Any, vectors: Any) -> dict:
    given = given_parts(config, data, valid_data, test_data)
    files = files_by_part(given.pop("train"))
    files |= {part: held_out_part(files_by_part(d), part, d) for part, d in given.items()}
    train = read_part(files.pop("train"), config)
    return {"train": train} | {p: read_part(file, config, train.label) for p, file in files.items()}


def read_part(data: Any, config: TagConfig, like: str = "") -> Tagged:
    found = read_tagged(data, config.encoding, config.text, config.label, has_entities, like)
    names = {str(number): name for number, name in enumerate(config.tag_names)}
    return found._replace(tags=[[names.get(tag, tag) for tag in tags] for tags in found.tags])


def prepare(config: TagConfig, given: dict[str, Tagged]) -> Problem:
    remarks, label = list[str](), given["train"].label
    texts = {name: [" ".join(s) for s in part.tokens] for name, part in given.items()}
    keys, split = split_parts(texts, config, _HELD_OUT, remarks)
    every = [list(itertools.chain(*(part[side] for part in given.values()))) for side in (0, 1)]
    parts = {
        n: Tagged([every[0][r] for r in rows], [every[1][r] for r in rows], label)
        for n, rows in split.items()
    }
    tokens, tags, _ = parts["train"]
    features, lexicon = _features(config, parts["train"]), scores.most_frequent_tags(tokens, tags)
    names = sorted(set(itertools.chain(*tags)))
    if not 1 < len(names) <= _MOST_TAGS:
        raise UserError(
            f"Column {label} has {len(names):,} different tags ({listing(names, 3)}), and a tagger "
            f"takes 2 to {_MOST_TAGS:,}. Give another column with --label."
        )
    for name, part in parts.items():
        scores.require_known(part.tags, features.tags, f"the {name} data")
    if config.metric == "f1" and not features.tags.prefixes:
        raise UserError(
            f"--metric=f1 needs tags of entities, such as B-PER, not {listing(names, 3)}."
        )
    if config.vectors:
        start = pretrained(config.vectors, features.words, config.embedding, True, False)
        features, config = features.extended(start), config.filled(embedding=start.matrix.shape[1])
    lengths = np.array([len(token) for token in itertools.chain(*tokens)])
    if config.optimizer.startswith("adam"):
        config = config.filled(learning_rate=0.006)
    config = config.filled(
        embedding=64,
        segmenter="characters" if (lengths == 1).mean() > 0.9 else "words",
        metric="f1" if features.tags.prefixes else "accuracy",
        epochs=int(np.clip(1_500_000 // len(lengths), 3, 40)),
        weight_decay=0.1,
    ).sized_for(sum(-(-len(s) // config.max_length) for s in tokens), 32, 0)
    require_memory_for_network(config, config.embedding, config.max_length, len(features.words))
    sizes = "{:,} to train, {:,} to validate, {:,} to test".format(*map(len, split.values()))
    notes = [f"Sentences: {sizes}.", f"Tags in column {label}: {listing(names, 20)}."]
    if config.init_from:  # A tagger can do without a word, but not without its characters.
        letters = normalised("".join(itertools.chain(*tokens[:1000])))
        inherited_coverage(np.array([features.characters.ids.get(c, UNKNOWN) for c in letters]))
    if any(map(str.isdecimal, names)):
        remarks.append("if these numbers stand for entities' tags, list all in --tag_names")
    notes += [f"Note: {'; '.join(remarks)}."] if remarks else []
    hashes = {"data": digest_of(*parts.values())}
    hashes["vectors"] = digest(vector_file(config.vectors)) if config.vectors else ""
    return Problem(config, hashes, notes, parts, keys_seen(keys, split), features, lexicon)


def _features(config: TagConfig, train: Tagged) -> Features:
    run = Path(config.init_from)
    if config.init_from and (run / FILE).exists():
        if config.vectors:
            raise UserError("A tagger's run brings its own words. Leave out --vectors.")
        return dataclasses.replace(Features.load(run), tags=TagSet.fit(train.tags))
    fitted = Features.fit(train.tokens, train.tags)
    return dataclasses.replace(
        fitted, language_model=LanguageModel.of(run) if config.init_from else None
    )


def digest_of(*parts: Tagged) -> str:
    return hashlib.sha256(repr([part[:2] for part in parts]).encode()).hexdigest()
