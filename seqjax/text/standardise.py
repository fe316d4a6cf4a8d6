"""Takes away the differences in a text that its writer did not mean."""

import html
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc
import regex

# NFKC would spell out emoji such as ™, and split the Thai and Lao vowel am in two.
_FOLDABLE = regex.compile(r"[^\p{Extended_Pictographic}ำຳ]+")
_INVISIBLE = {0xAD: None, 0xFEFF: None, 0x200E: None, 0x200F: None, 0x200B: " ", 0x2019: "'"}
_ENTITY = regex.compile(r"&#?\w+;")
# Strict, so that "<3" and "a < b > c" stay.
_TAG = r"</?[a-zA-Z][a-zA-Z0-9]*(\s[^<>]*=[^<>]*)?\s*/?>"
_PUNCTUATION = regex.compile(r"\p{P}(?!\p{M})")


def normalised(text: str) -> str:
    if text.isascii():
        return text
    text = _FOLDABLE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return text.translate(_INVISIBLE).replace("\u0e4d\u0e32", "ำ")


def without_tags(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _TAG, " ")


def without_entities(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def without_punctuation(text: str) -> str:
    return _PUNCTUATION.sub(" ", text)
