"""WordNet, the rival of word vectors, through NLTK."""

import io
import warnings
from pathlib import Path
from typing import Any

from seqjax.base.errors import UserError


def is_wordnet(source: str | Path) -> bool:
    return Path(source, "index.noun").expanduser().exists()


class WordNet:
    """From a folder in Princeton's format. Words compare by their closest senses."""

    def __init__(self, folder: str | Path) -> None:
        try:
            import nltk
        except ImportError as error:
            raise UserError(
                "For a WordNet, run this in the project's folder: pip install -e '.[wordnet]'"
            ) from error

        class Reader(nltk.corpus.reader.WordNetCorpusReader):
            def open(self, file: str) -> Any:
                # Some packages lack this list, which nothing here reads.
                names = "".join(f"{number} unnamed 0\n" for number in range(100))
                return io.StringIO(names) if file == "lexnames" else super().open(file)

            def map_wn(self, version: str = "") -> None:
                """Only other languages need this map, and it would need a download."""

        # NLTK reads only the folders on its path.
        nltk.data.path.append(root := str(Path(folder).expanduser().resolve()))
        with warnings.catch_warnings(action="ignore"):
            self._reader = Reader(root, None)

    def senses(self, word: str) -> list:
        return self._reader.synsets("_".join(word.split()))

    def neighbors(self, word: str, count: int = 10) -> list[tuple[str, str]]:
        """Synonyms and hypernyms, from the commonest sense on."""
        found: dict[str, str] = {}
        for sense in self._known(word):
            above = [*sense.hypernyms(), *sense.instance_hypernyms()]
            for relation, synsets in (("synonym", [sense]), ("hypernym", above)):
                for name in (name for synset in synsets for name in synset.lemma_names()):
                    found.setdefault(name.replace("_", " "), relation)
        return [pair for pair in found.items() if pair[0].lower() != word.lower()][:count]

    def similarity(self, first: str, second: str) -> float:
        """Wu and Palmer 1994: the depth of the lowest common hypernym, over that of the senses."""
        pairs = ((a, b) for a in self._known(first) for b in self._known(second))
        return max(a.wup_similarity(b) or 0 for a, b in pairs)

    def _known(self, word: str) -> list:
        if not (senses := self.senses(word)):
            raise UserError(f"This WordNet has no {word!r}.")
        return senses
