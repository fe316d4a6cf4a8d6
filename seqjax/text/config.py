"""Settings of every task that reads text."""

from seqjax.base.settings import Settings, setting


class TextConfig(Settings):
    title = "Text"

    tokenizer: str = setting(
        "words",
        "words also segments Thai, Chinese and Japanese. spaces is for text that is segmented "
        "already. characters are code points. subwords are learned by SentencePiece.",
        choices=("words", "spaces", "characters", "subwords"),
    )
    lowercase: bool = setting(True, "Make the text lower case.")
    strip_punctuation: bool = setting(True, "Leave punctuation out of the tokens.")
    strip_html: bool = setting(True, "Remove HTML tags, and decode entities such as &amp;.")
    vocab_size: int | None = setting(
        None, "The most entries in the vocabulary.", at_least=3, at_most=10**8
    )
    min_count: int = setting(2, "Leave out what training texts have less often.", at_least=1)
    tokenizer_version: int = setting(
        2, "1 cuts text as release 0.1.0 did, to match a run made then.", at_least=1, at_most=2
    )

    def unused(self) -> dict[str, str]:
        whole = {"strip_punctuation": "--tokenizer=spaces"} if self.tokenizer == "spaces" else {}
        return super().unused() | whole


class BenchmarksConfig(Settings):
    title = "Scores of word vectors"

    analogies: str = setting("", "A file of four words a line: a is to b as c is to d.")
    word_pairs: str = setting("", "A file of two words and their similarity a line.")
    analogy_words: int = setting(30_000, "Analogies use only so many first words.", at_least=4)

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.analogies else {"analogy_words": "no --analogies"})


class WritingConfig(TextConfig):
    """A model that writes text must see it as it is."""

    lowercase: bool = False
    strip_punctuation: bool = False
    strip_html: bool = False
