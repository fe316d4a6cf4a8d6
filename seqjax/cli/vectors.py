"""`seqjax vectors`: questions to a run's word vectors, a file's, or a WordNet. It needs no JAX."""

from pathlib import Path
from typing import Any

from seqjax.base.errors import UserError, listing, suggestion
from seqjax.base.files import require_writable, to_json, write_text
from seqjax.base.settings import setting
from seqjax.base.terminal import note, printable
from seqjax.cli.flags import Parsed
from seqjax.data.sources import inputs_of
from seqjax.text.config import BenchmarksConfig
from seqjax.text.wordnet import WordNet, is_wordnet

MOST_PLOTTED = 1000
# Each question's words, how few and how many it takes, and its flags.
QUESTIONS = {
    "neighbors": ("WORD-or-TEXT", 1, 1, ["count"]),
    "analogy": ("A B C, for: A is to B as C is to what?", 3, 3, ["count"]),
    "similarity": ("WORD-or-TEXT WORD-or-TEXT", 2, 2, []),
    "evaluate": ("--analogies=FILE --word_pairs=FILE", 0, 0, BenchmarksConfig.names()),
    "plot": ("[WORD...] --out=FILE.svg", 0, MOST_PLOTTED, ["out"]),
    "convert": ("--out=FILE", 0, 0, ["out"]),
}
USAGE = "QUESTION RUN-or-FILE ...\n\n" + "\n".join(
    f"  {name:<11}RUN-or-FILE {words}" for name, (words, *_) in QUESTIONS.items()
)


class VectorsFlags(BenchmarksConfig):
    title = "Answers"

    count: int = setting(10, "How many words to list.", at_least=1)
    out: str = setting("", "plot: .svg or .html. convert: .bin for word2vec's binary, else text.")


def ask(parsed: Parsed) -> None:
    flags, _ = VectorsFlags.create(parsed.typed, parsed.recipe)
    question, source, *words = [*parsed.positional, "", ""][: max(len(parsed.positional), 2)]
    _check(question, source, words, flags, parsed)
    if is_wordnet(source):
        _ask_wordnet(question, source, words, flags)
        return
    from seqjax.text.vector_space import VectorSpace

    space = VectorSpace.load(source)
    if question == "similarity":
        print(f"{space.similarity(*words):.4f}")
    elif question in ("neighbors", "analogy"):
        for word, cosine in getattr(space, question)(*words, flags.count):
            print(f"{printable(word)}\t{cosine:.4f}")
    elif question == "evaluate":
        from seqjax.text.benchmarks import Benchmarks

        print(to_json(Benchmarks.read(flags).scores(space.vectors)), end="")
    else:
        out = Path(flags.out or "map.svg")
        _plot(space, words, out) if question == "plot" else space.save(out)
        note(f"Wrote {out}")
    if unknown := [token for text in words for token in space.unknown(text)]:
        note(f"Left out, for want of a vector: {listing(unknown)}.")


def _ask_wordnet(question: str, source: str, words: list[str], flags: VectorsFlags) -> None:
    if question not in ("neighbors", "similarity", "evaluate") or flags.analogies:
        raise UserError("A WordNet answers neighbors, similarity, and evaluate with --word_pairs.")
    wordnet = WordNet(source)
    if question == "similarity":
        print(f"{wordnet.similarity(*words):.4f}")
    elif question == "neighbors":
        for word, relation in wordnet.neighbors(words[0], flags.count):
            print(f"{printable(word)}\t{relation}")
    else:
        from seqjax.text.benchmarks import Benchmarks

        print(
            to_json(Benchmarks.read(flags).pair_scores(wordnet.senses, wordnet.similarity)), end=""
        )


def _check(
    question: str, source: str, words: list[str], flags: VectorsFlags, parsed: Parsed
) -> None:
    if question not in QUESTIONS:
        raise UserError(f"Ask one of {listing(QUESTIONS)}.{suggestion(question, QUESTIONS)}")
    usage, fewest, most, names = QUESTIONS[question]
    needed = {"evaluate": flags.analogies or flags.word_pairs, "convert": flags.out}
    if not source or not fewest <= len(words) <= most or not needed.get(question, True):
        raise UserError(f"Write it as: seqjax vectors {question} RUN-or-FILE {usage}")
    for name in parsed.typed.keys() - set(names):
        raise UserError(f"--{name} has no effect with {question}. Leave it out.")
    if flags.out:
        require_writable(flags.out, source, *inputs_of(Path(source).expanduser()))
    if question == "plot" and Path(flags.out or "map.svg").suffix not in (".svg", ".html"):
        raise UserError(f"--out={flags.out}: give a name that ends in .svg or .html.")


def _plot(space: Any, words: list[str], out: Path) -> None:
    from seqjax.report.page import write_page
    from seqjax.report.plots import svg
    from seqjax.report.word_map import word_map

    figure = word_map(space, words)
    if out.suffix == ".svg":
        write_text(out, svg(figure.charts))
    else:
        write_page(out, "seqjax vectors", [], [figure], "")
