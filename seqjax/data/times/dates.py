"""Dates written as text. One format holds for a column, and a doubt is put to the user."""

import re
import warnings
from collections.abc import Iterable
from datetime import datetime

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from seqjax.data.tables.numbers import ASCII_DIGITS

ISO, YEAR_WEEK = "ISO8601", "%G%V"
BUDDHIST_ERA = 543
_YEAR = pd.Timedelta(days=366)
_THAI_MONTHS = {
    "Jan": "มกราคม|ม\\.?ค\\.?",
    "Feb": "กุมภาพันธ์|ก\\.?พ\\.?",
    "Mar": "มีนาคม|มี\\.?ค\\.?",
    "Apr": "เมษายน|เม\\.?ย\\.?",
    "May": "พฤษภาคม|พ\\.?ค\\.?",
    "Jun": "มิถุนายน|มิ\\.?ย\\.?",
    "Jul": "กรกฎาคม|ก\\.?ค\\.?",
    "Aug": "สิงหาคม|ส\\.?ค\\.?",
    "Sep": "กันยายน|ก\\.?ย\\.?",
    "Oct": "ตุลาคม|ต\\.?ค\\.?",
    "Nov": "พฤศจิกายน|พ\\.?ย\\.?",
    "Dec": "ธันวาคม|ธ\\.?ค\\.?",
}
# Each pattern found in a sample is replaced in the whole column, in this order.
_RESPELLINGS = [
    (r"พ\.ศ\.|ค\.ศ\.|เวลา|น\.$", " "),
    *((pattern, f" {month} ") for month, pattern in _THAI_MONTHS.items()),
    (r"\s*[年년月월]\s*(\d)", r"-\1"),
    (r"[年년月월日일号]|\s\s+|[\xa0\u202f]", " "),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"(?i)\b(jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)[a-z]+\.?", r"\1"),
    (r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"^(\d{4})[-/ ]?M(\d\d?)$", r"\1-\2"),
    (r"^(\d{4})[/.](\d\d?)$", r"\1-\2"),
    (r"^(\d{4})[/.](\d\d?)[/.](\d)", r"\1-\2-\3"),
    (r"^[Qq]([1-4])[-/ ]*(\d{4})$", r"\2Q\1"),
    *((rf"^(\d{{4}})[-/ ]*[Qq]{q + 1}$", rf"\1-{3 * q + 1:02}") for q in range(4)),
    (r"^(\d{4})-?W(\d\d)$", r"\1-W\2-1"),
    (r"\s\s+", " "),
]
_OFFSET = r"(:\d\d(?:[.,]\d+)?(?: ?[AP]M)?) ?(Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)$"
_DAYS = [
    mark.join([*order, year])
    for mark in "/.-"
    for order in (("%d", "%m"), ("%m", "%d"))
    for year in ("%Y", "%y")
]
_DAYS += ["%y-%m-%d", "%y/%m/%d", "%Y-%m-%d", "%b %d, %Y", "%b %d %Y"]
_DAYS += [mark.join(["%d", "%b", year]) for mark in "- " for year in ("%Y", "%y")]
_MONTHS = [mark.join(pair) for mark in "- " for pair in (("%b", "%y"), ("%b", "%Y"), ("%Y", "%b"))]
_MONTHS += ["%m/%Y", "%m.%Y", "%m-%Y", "%G-W%V-%u"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]


def sample_of(texts: pd.Series, size: int = 200) -> pd.Series:
    return texts.iloc[:: max(len(texts) // size, 1)]


def are_dotted_months(cells: Iterable[str]) -> bool:
    """Whether texts such as 01.2005 or 2005.01 are months, although they look like numbers."""
    month, year = r"(0[1-9]|1[0-2])", r"(19|20)\d\d"
    found = [re.fullmatch(rf"{month}\.{year}|{year}\.{month}", str(c)) for c in cells if c]
    return len(found) > 2 and all(found)


def respell(texts: pd.Series) -> tuple[pd.Series, bool]:
    """Thai, Chinese and other spellings in a form that strptime reads, and whether the years
    were of the Buddhist era. They are converted first, since the two eras' leap years differ."""
    sample = "\n".join(sample_of(texts, 2000))
    thai_months = re.search("|".join(_THAI_MONTHS.values()), sample)
    if sample != sample.translate(ASCII_DIGITS):
        texts = texts.str.translate(ASCII_DIGITS)
    for pattern, replacement in _RESPELLINGS:
        if re.search(pattern, "\n".join(sample_of(texts, 2000)), re.MULTILINE):
            texts = texts.str.replace(re.compile(pattern), replacement, regex=True).str.strip()
    if thai_months:
        texts = texts.str.replace(r"([A-Za-z]{3}) (\d\d)($| )", r"\1 25\2\3", regex=True)
    year = re.compile(r"(?<![\d:])(?<!:\d\d\.)2[45]\d\d(?=\D|$|\d{4}$)")
    buddhist = sample_of(texts).str.contains(year).mean() > 0.5
    if buddhist:
        texts = texts.str.replace(year, lambda m: str(int(m[0]) - BUDDHIST_ERA), n=1, regex=True)
    return texts, bool(buddhist)


def split_offsets(texts: pd.Series) -> tuple[pd.Series, pd.Series | None]:
    """The texts without their UTC offsets, and those in minutes (NaN where a text has none)."""
    if not any(re.search(_OFFSET, text) for text in sample_of(texts)):
        return texts, None
    codes, written = pd.factorize(texts.str.replace(rf"^.*?{_OFFSET}|^.*$", r"\2", regex=True))
    minutes = pd.Series([_minutes(offset) for offset in written]).to_numpy()[codes]
    return texts.str.replace(_OFFSET, r"\1", regex=True), pd.Series(minutes, texts.index)


def _minutes(offset: str) -> float:
    digits = re.sub(r"\D", "", offset).ljust(4, "0")
    size = int(digits[:2]) * 60 + int(digits[2:])
    return float("nan") if not offset else -size if "-" in offset else size


def parse(texts: pd.Series, spelling: str) -> pd.Series:
    """NaT where a text does not fit. Spreadsheets leave out midnight, or seconds that are zero."""
    times = _strptime(texts, spelling)
    day = re.split(r"[ T]%[HI]", spelling)[0]
    for clock in _CLOCKS:
        unread = times.isna()
        if unread.any() and (clock or day != ISO):
            times[unread] = _strptime(texts[unread], ("%Y-%m-%d" if day == ISO else day) + clock)
    # Meters close a day at 24:00.
    if times.isna().any() and (late := times.isna() & texts.str.contains("[ T]24:00")).any():
        times[late] = parse(
            texts[late].str.replace("24:00", "00:00", n=1), spelling
        ) + pd.Timedelta(days=1)
    return times


def fitting_formats(texts: pd.Series) -> list[str]:
    """The formats that read most of a sample, if they read over half of it."""
    sample = sample_of(texts)
    dated = sample.str.contains(r"\d\D+\d|[A-Za-z]{3}\W*\d|\d\W*[A-Za-z]{3}|^\d{8}$")
    if not dated.mean() > 0.5:
        return []
    if (parse(sample, ISO).notna() & sample.str.match(r"\d{4}")).mean() > 0.9:
        return [ISO]
    middle = sample[dated].iloc[dated.sum() // 2]
    known = [day + clock for day in _DAYS for clock in _CLOCKS] + _MONTHS
    candidates = [spelling for spelling in known if reads(middle, spelling)]
    with warnings.catch_warnings(action="ignore"):
        guesses = {guess_datetime_format(middle, dayfirst=first) for first in (True, False)}
    candidates = candidates or sorted(g for g in guesses if g and not re.match("%Y.?%d", g))
    # A day above 12 may lie anywhere, so rivals are tried on every row.
    tried = texts if len(candidates) > 1 else sample
    read = {spelling: parse(tried, spelling).dropna() for spelling in candidates}
    most = max([len(tried) // 2 + 1, *map(len, read.values())])
    spans = {
        spelling: times.max() - times.min()
        for spelling, times in read.items()
        if len(times) == most and not _takes_days_for_years(spelling, times)
    }
    # With the days taken for two-digit years, a month of rows would cover thirty years.
    return [
        s for s, span in spans.items() if "%y" not in s or span <= 4 * min(spans.values()) + _YEAR
    ]


def _takes_days_for_years(spelling: str, times: pd.Series) -> bool:
    """Oct 30, Oct 31, Nov 01 are days, although each alone could be a month and its year."""
    if spelling not in ("%b %y", "%b-%y"):
        return False
    a_year_apart = times.diff().abs().dt.days.between(365, 366).mean() > 0.5
    return a_year_apart and times.dt.month.nunique() > 1


def reads(text: str, spelling: str) -> bool:
    try:
        return datetime.strptime(text, spelling).year > 1000
    except ValueError, re.error:
        return False


def _strptime(texts: pd.Series, spelling: str) -> pd.Series:
    if spelling == YEAR_WEEK:  # It needs a weekday too.
        texts, spelling = texts + "-1", spelling + "-%u"
    # pandas makes a Python object of each text first, so a long column goes in pieces.
    pieces = [texts.iloc[start : start + 100_000] for start in range(0, len(texts) or 1, 100_000)]
    read = [
        pd.to_datetime(piece, format=spelling, errors="coerce", cache=False) for piece in pieces
    ]
    times = pd.concat([piece.dt.as_unit("us") for piece in read])
    if "%y" in spelling:
        # strptime puts 00 to 68 in this century, which would send 1950 to 2050.
        times = times.where(~(times.dt.year > 2045), times - pd.DateOffset(years=100))
    return times
