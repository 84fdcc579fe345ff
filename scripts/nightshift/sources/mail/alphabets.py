"""Tell single-byte charsets apart by spelling. Any bytes decode in each of them, so only the words can decide."""

from __future__ import annotations

import re
from collections.abc import Sequence

# Letters beyond ASCII: Polish, Czech and Slovak, Hungarian, Slovene and Croatian, Romanian.
CENTRAL = ("ąćęłńóśźż", "áäčďéěíĺľňóôŕřšťúůýž", "áéíóöőúüű", "čćđšž", "ăâîşţ")
# French and Dutch, Spanish and Catalan, Portuguese, Italian and Gaelic, Nordic and German, Icelandic, Estonian.
WESTERN = (
    *("àâæçéèêëîïôœùûüÿ", "àáçèéíïñòóúü", "àáâãçéêíóôõúü", "àèéìòóù"),
    *("åæéøäöüß", "áðéíóúýþæöø", "äöõüšžå"),
)
SIGNS = "‘’‚“”„–—…•€©®™«»°§×\xa0"
# What Western languages hardly write, but Central European words look like in cp1252.
_NOT_WESTERN = r"""(?x)
    (?<!\bm)(?<!\bn)(?<=[a-zà-ÿ])[£¥¯±¶¼¾¿ºª¹³][a-zà-ÿ] | ^[£¥¯¶¼¾ºª³¹][a-zà-ÿ]{2} | [a-z]{2}[¿±¶¼¾] | \ufffd
  | œ[^uiéd] | ñ(?![aeiouáéíóú]) | [ioœ]æ$ | è[aeiouáíý] | ì[a-z] | ù[a-z] | [^oi]ù$ | ê[kd] | [aeiou]ø[aeiou] | ø[íáìý]
  | ^[pt]ø[ei] | õ$ | [áéíóú].*õ(?!e) | õ(?!e).*[áéíóú] | [^odr]û$ | zû | ã[b-df-hj-np-rtv] | [a-z]þ
  | æ[eiau] | èk | èn[aou] | ^èl | [šž].*[èæðøìù] | [èæðøìù].*[šž]
"""
_SIGN_AMONG_CAPITALS = rb"[A-Z\xc0-\xde][\xa9\xae][A-Z\xc0-\xde]"  # ISO 8859-2 has Š and Ž where cp1252 has © and ®.
# And the reverse: what Western words look like in a Central European charset, or one of those in the other.
_NOT_CENTRAL = r"\bą|ą[aeiouy]|ŕ\b|ŕ[aeiou]|[^bdfmnptv]ě|[aeiou]ů|\b[čň]\b"
MIN_SIGNS, MIN_FIT = 2, 0.9  # One odd word may be a name or a brand.

RUSSIAN_BY_FREQUENCY = "оеаинтсрвлкмдпуяыьгзбчйхжшюцщэфъё"
_BIG, _SMALL = "[А-ЯЁІЇЄҐ]", "[а-яёіїєґ]"  # With the letters that Ukrainian adds.
_RUSSIAN_WORD = rf"(?<!\w)(?:{_BIG}?{_SMALL}+|{_BIG}{{2,}}|(?<={_BIG} ){_BIG}|{_BIG}(?= {_BIG}))(?!\w)"
_NOT_RUSSIAN = r"[а-я][А-Я]|(?i:\b[ьыъ]|[аеиоуыэюя][ьыъ]|[бвгджзклмнпрстфхцчшщ]й)"
# In places of that order. Russian letters average the 9th place, and chance bytes the 16th.
USUAL_PLACE, CAPITALS_PLACES, MISSPELLING_PLACES = 12, 12, 24
MIN_RUSSIAN_LETTERS = 5


def _fit(text: str, alphabets: Sequence[str], misspelt: int = 0) -> float:
    """The share of the letters beyond ASCII that the best one of the alphabets has."""
    letters = re.findall(rf"[^\x00-\x7f{SIGNS}]", text)
    known = max(sum(letter in alphabet for letter in letters) for alphabet in alphabets)
    return (known - misspelt) / len(letters) if letters else 1


def is_western(sample: bytes) -> bool:
    """Whether one Western alphabet has every letter. Russian, read as cp1252, mixes those of several."""
    return _fit(sample.decode("cp1252", "replace").lower(), WESTERN) == 1


def central_codec(sample: bytes) -> str:
    """Return "" unless the text is in one Central European alphabet and shows signs of not being Western."""
    words = {word for word in re.findall(rb"[A-Za-z\x80-\xff]+", sample) if not word.isascii()}
    joined = b"".join(words)
    if 2 * len(re.findall(rb"[A-Za-z]", joined)) <= len(joined):  # Another script.
        return ""
    as_western = {word.decode("cp1252", "replace").lower() for word in words}
    odd = sum(bool(re.search(_NOT_WESTERN, word)) for word in as_western)
    odd += sum(bool(re.search(_SIGN_AMONG_CAPITALS, word)) for word in words)
    if odd + (_fit("".join(as_western), WESTERN) < 1) < MIN_SIGNS:
        return ""

    def fit(codec: str) -> float:
        text = sample.decode(codec, "replace").lower()
        return _fit(text, CENTRAL, len(re.findall(rf"{_NOT_CENTRAL}|[©®][a-zá-ž]|\w»\w", text)))

    # Where both fit, it is the ISO one: text in cp1250 seldom gets by without its bytes 80 to 9F.
    best = "cp1250" if re.search(rb"[\x80-\x9f]", sample) else max(("iso8859-2", "cp1250"), key=fit)
    return best if fit(best) > MIN_FIT else ""


def _oddness(text: str) -> int:
    letters = re.findall(r"[^\x00-\x7f]", text.lower())
    places = sum(RUSSIAN_BY_FREQUENCY.find(letter) % len(RUSSIAN_BY_FREQUENCY) for letter in letters)
    return places + MISSPELLING_PLACES * len(re.findall(_NOT_RUSSIAN, text))


def russian_codec(sample: bytes) -> str:
    """Capitals in one of the two are small letters in the other, so case decides only where the letters leave doubt."""

    def oddness(codec: str) -> int:
        text = sample.decode(codec, "replace")
        return _oddness(text) + CAPITALS_PLACES * (not re.search("[а-я]", text))

    return min(("cp1251", "koi8_r"), key=oddness)


def russian_plausibility(text: str) -> float:
    """The share of the letters that stand in words. Pairs of them are Chinese too, which wins unless they read well."""
    high, in_words = len(re.findall(r"[^\x00-\x7f]", text)), sum(map(len, re.findall(_RUSSIAN_WORD, text)))
    reads_well = in_words == high >= MIN_RUSSIAN_LETTERS and _oddness(text) <= USUAL_PLACE * high
    return 1.5 if reads_well else 0.99 * in_words / max(high, 1)
