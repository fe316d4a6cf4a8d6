"""Cuts text into words, also in scripts that are written without spaces."""

import functools
import os
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc
import regex

from seqjax.text.standardise import EMOTICON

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
_WITH_EMOTICONS = {
    k: regex.compile(f"{EMOTICON}|{v.pattern}", regex.V1) for k, v in _TOKENS.items()
}
# Three alike can be two words that meet, as in ระบบบัญชี. Then a vowel or a consonant follows.
_STRETCH = regex.compile(r"([ก-ฮะา])\1{3,}|([ก-ฮะา])\2\2(?![ก-ฺ็-๎])")
_IS_THAI, _IS_CJK, _HAS_KANA = (regex.compile(f"[{s}]") for s in (_THAI, _CJK, _KANA))
_FULL_WIDTH_MARKS = r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
_NEEDLESS_SPACE = regex.compile(
    rf"(?<=[\p{{Ps}}\p{{Pi}}¿¡\n{_FULL_WIDTH_MARKS}]) "
    rf"| (?=[.,;:!?%\p{{Pe}}\p{{Pf}}\n{_FULL_WIDTH_MARKS}])"
    rf"|(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])|(?<=\d :) (?=\d)"
)
_LONGEST_JAPANESE_RUN = 4000


def words(text: str, punctuation: bool, version: int, verbatim: bool) -> list[str]:
    """From version 2, an emoticon is a word and stretched Thai is not, unless `verbatim`."""
    informal = version > 1 and not verbatim
    pattern = (_WITH_EMOTICONS if informal else _TOKENS)[punctuation]
    if text.isascii():
        return [text] if text.isalnum() else pattern.findall(text, concurrent=False)
    text = _STRETCH.sub(_unstretched, text) if informal else text
    return [word for run in pattern.findall(text) for word in _segmented(run, version)]


def is_unspaced(word: str) -> bool:
    return bool(_IS_THAI.match(word) or _IS_CJK.match(word))


def trimmed(chunks: pa.Array) -> pa.Array:
    """Without the punctuation around them that `words` would drop, so that fewer are distinct."""
    is_plain = pc.match_substring_regex(chunks, r"^[^:;=^_\x80-\x{10ffff}]*$")
    return pc.if_else(is_plain, pc.ascii_trim(chunks, "!\"'()*,-.?"), chunks)


def joined(tokens: Iterable[str]) -> str:
    """Words as running text, with spaces where a writer would usually put them."""
    return _NEEDLESS_SPACE.sub("", " ".join(tokens))


def _unstretched(found: regex.Match) -> str:
    """The letter once, or twice where that ends a word, as in ระบบ."""
    letter = found[0][0]
    last = _thai()(found.string[max(found.start() - 20, 0) : found.start()] + 2 * letter)[-1]
    return 2 * letter if last[1:].endswith(2 * letter) and last in _thai_words() else letter


def _segmented(run: str, version: int) -> list[str]:
    if _IS_THAI.match(run):
        return _thai()(run)
    if _IS_CJK.match(run):
        # Only kana tell Japanese from Chinese, which borrows a few, and above all の.
        kana = _HAS_KANA.findall(run)
        is_japanese = 10 * (len(kana) - kana.count("の")) >= len(run) if version > 1 else kana
        return _japanese()(run) if is_japanese else _chinese()(run)
    return [run]


@functools.cache
def _thai() -> Callable[[str], list[str]]:
    # Otherwise it makes a folder in the user's home, for downloads that are never needed here.
    os.environ.setdefault("PYTHAINLP_READ_ONLY", "1")
    from pythainlp.tokenize import newmm

    return functools.partial(newmm.segment, safe_mode=True)


def _thai_words() -> frozenset[str]:
    from pythainlp.corpus import thai_words

    return thai_words()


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
