"""Cuts text into words, also in scripts that are written without spaces."""

import functools
import os
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc
import regex

_THAI = r"\p{Thai}"
_KANA = r"\p{Hiragana}\p{Katakana}ー"
_CJK = r"\p{Han}" + _KANA
# No segmenter is at hand for these, so their tokens are a letter with its marks.
_OTHER_UNSPACED = r"\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED = _THAI + _CJK + _OTHER_UNSPACED
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_WORD = rf"{_LETTER}+(?:(?:['’_\u200c\u200d]|(?<=\d)[.,](?=\d)){_LETTER}+)*"
_RUN = rf"{_WORD}|[{_THAI}]+|[{_CJK}]+"
# Whatever else there is counts a grapheme at a time, which keeps an emoji whole.
_TOKENS = {
    True: regex.compile(rf"{_RUN}|(?![\s\p{{Cc}}\p{{Cf}}])\X", regex.V1),
    False: regex.compile(rf"{_RUN}|(?![\s\p{{Cc}}\p{{Cf}}]|\p{{P}}(?!\p{{M}}))\X", regex.V1),
}
_IS_THAI, _IS_CJK, _HAS_KANA = (regex.compile(f"[{s}]") for s in (_THAI, _CJK, _KANA))
_FULL_WIDTH_MARKS = r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
_NEEDLESS_SPACE = regex.compile(
    rf"(?<=[\p{{Ps}}\p{{Pi}}¿¡\n{_FULL_WIDTH_MARKS}]) "
    rf"| (?=[.,;:!?%\p{{Pe}}\p{{Pf}}\n{_FULL_WIDTH_MARKS}])"
    rf"|(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])|(?<=\d :) (?=\d)"
)
_LONGEST_JAPANESE_RUN = 4000


def words(text: str, punctuation: bool) -> list[str]:
    if text.isascii():
        return [text] if text.isalnum() else _TOKENS[punctuation].findall(text, concurrent=False)
    return [word for run in _TOKENS[punctuation].findall(text) for word in _segmented(run)]


def trimmed(chunks: pa.Array) -> pa.Array:
    """Without the punctuation around them that `words` would drop, so that fewer are distinct."""
    return pc.if_else(pc.string_is_ascii(chunks), pc.ascii_trim(chunks, "!\"'()*,-.:?"), chunks)


def joined(tokens: Iterable[str]) -> str:
    """Words as running text, with spaces where a writer would usually put them."""
    return _NEEDLESS_SPACE.sub("", " ".join(tokens))


def _segmented(run: str) -> list[str]:
    if _IS_THAI.match(run):
        return _thai()(run)
    if _IS_CJK.match(run):
        # Only kana tell Japanese from Chinese.
        return _japanese()(run) if _HAS_KANA.search(run) else _chinese()(run)
    return [run]


@functools.cache
def _thai() -> Callable[[str], list[str]]:
    # Otherwise it makes a folder in the user's home, for downloads that are never needed here.
    os.environ.setdefault("PYTHAINLP_READ_ONLY", "1")
    from pythainlp.tokenize import newmm

    return functools.partial(newmm.segment, safe_mode=True)


@functools.cache
def _chinese() -> Callable[[str], list[str]]:
    import rjieba

    return rjieba.cut


@functools.cache
def _japanese() -> Callable[[str], list[str]]:
    import sudachipy

    sudachi = sudachipy.Dictionary(dict="small").tokenizer()
    return lambda run: [
        word.surface()
        for start in range(0, len(run), _LONGEST_JAPANESE_RUN)
        for word in sudachi.tokenize(run[start : start + _LONGEST_JAPANESE_RUN])
    ]
