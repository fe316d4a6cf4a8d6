"""Takes away the differences in a text that its writer did not mean."""

import html
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc
import regex

# NFKC would spell out emoji such as ™, and split the Thai and Lao vowel am in two.
_FOLDABLE = regex.compile(r"[^\p{Extended_Pictographic}ำຳ]+")
_INVISIBLE = {0xAD: None, 0xFEFF: None, 0x200E: None, 0x200F: None, 0x200B: " ", 0x2019: "'"}
# Thai typists also make ำ, like แ, of two keys that look the same.
_AM_IN_PIECES = regex.compile("\u0e4d([\u0e48-\u0e4b]?)\u0e32")
_ENTITY = regex.compile(r"&#?\w+;")
# Strict, so that "<3" and "a < b > c" stay.
_TAG = r"</?[a-zA-Z][a-zA-Z0-9]*(\s[^<>]*=[^<>]*)?\s*/?>"
_PUNCTUATION = regex.compile(r"\p{P}(?!\p{M})")
EMOTICON = (
    r"(?:[:;=]['-]?(?:\)+|\(+(?![^()]*\)))|[:;]-?[dpDP]|:-?[/|]|\^[_.-]*\^|-_+-)(?![\p{Latin}\d/])"
)
_PUNCTUATION_OR_EMOTICON = regex.compile(rf"({EMOTICON})|{_PUNCTUATION.pattern}")


def normalised(text: str) -> str:
    if text.isascii():
        return text
    text = _FOLDABLE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return _AM_IN_PIECES.sub(r"\1ำ", text.translate(_INVISIBLE)).replace("เเ", "แ")


def without_tags(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _TAG, " ")


def without_entities(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def without_punctuation(text: str, keep_emoticons: bool) -> str:
    if keep_emoticons:
        return _PUNCTUATION_OR_EMOTICON.sub(lambda found: found[1] or " ", text)
    return _PUNCTUATION.sub(" ", text)
