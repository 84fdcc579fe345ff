"""Split text into words in any script, and reduce English words to stems.

Scripts that are written without spaces become overlapping pairs of characters, which needs no dictionary.
"""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from nightshift.core.text import CJK

UNSPACED = CJK + "\u0e01-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3\U00020000-\U0003134f"  # For use inside [...].
_MARKS = "\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0971-\u0df3"  # Vowel signs, which \w leaves out.
_ASCII_WORD = r"[a-z0-9]+(?:'[a-z]+)*"
_WORD = rf"[{UNSPACED}]+|(?:[^\W_{UNSPACED}]|[{_MARKS}])+(?:'[a-z]+)*"

STOP_WORDS = frozenset(
    """a about above after again against all also am an and any are aren't as at be because been before being below
    between both but by can can't cannot could couldn't did didn't do does doesn't doing don't down during each
    few for from further had hadn't has hasn't have haven't having he her here hers herself him himself his how i if
    in into is isn't it its itself just me more most my myself no nor not of off on once only or other our ours
    ourselves out over own same shall she should shouldn't so some such than that the their theirs them themselves
    then there these they this those through to too under until up us very was wasn't we were weren't what when
    where which while who whom whose why will with won't would wouldn't you your yours yourself yourselves
    """.split()  # noqa: SIM905
)
_IRREGULAR_FORMS = """become became, begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, child children, choose chose chosen, come came, die died dying, dig dug, draw drew drawn,
    drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought,
    find found, fly flew flown, foot feet, forget forgot forgotten, freeze froze frozen, get got gotten,
    give gave given, go goes went gone, grow grew grown, hang hung, hear heard, hide hid hidden, hold held,
    keep kept, knife knives, know knew known, lead led, learn learnt, leave left, lend lent, lose lost, make made,
    man men, mean meant, meet met, mouse mice, pay paid, ride rode ridden, run ran, say said, see saw seen,
    seek sought, sell sold, send sent, shelf shelves, shoot shot, sing sang sung, sit sat, sleep slept,
    speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam swum, take took taken, teach taught,
    tell told, think thought, throw threw thrown, tooth teeth, understand understood, wake woke woken,
    wear wore worn, wife wives, win won, woman women, write wrote written"""
IRREGULAR = {form: forms[0] for forms in map(str.split, _IRREGULAR_FORMS.split(",")) for form in forms[1:]}

# The suffixes of Porter's 1980 algorithm, longest first within each step.
_DOUBLE_SUFFIXES = (
    *(("ational", "ate"), ("ization", "ize"), ("iveness", "ive"), ("fulness", "ful"), ("ousness", "ous")),
    *(("tional", "tion"), ("biliti", "ble"), ("entli", "ent"), ("ousli", "ous"), ("ation", "ate"), ("alism", "al")),
    *(("aliti", "al"), ("iviti", "ive"), ("fulli", "ful"), ("enci", "ence"), ("anci", "ance"), ("izer", "ize")),
    *(("alli", "al"), ("ator", "ate"), ("logi", "log"), ("bli", "ble"), ("eli", "e")),
)
_ADJECTIVE_SUFFIXES = (
    *(("icate", "ic"), ("ative", ""), ("alize", "al"), ("iciti", "ic"), ("ical", "ic"), ("ness", ""), ("ful", "")),
)
_LAST_SUFFIX = r"(?:ement|ance|ence|able|ible|ment|(?<=[st])ion|ant|ent|ism|ate|iti|ous|ive|ize|al|er|ic|ou)$"


def fold(text: str) -> str:
    """Make equal what differs only in letter case, width, Latin accents or the kind of apostrophe."""
    if text.isascii():
        return text.lower()
    bare = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text).lower())
    return unicodedata.normalize("NFC", bare).replace("’", "'").replace("・", " ")


def is_unspaced(word: str) -> bool:
    return not word.isascii() and re.match(f"[{UNSPACED}]", word) is not None


def pairs(run: str) -> list[str]:
    """The overlapping pairs of characters in a run of Chinese, say. A lone character stands for itself."""
    return [run[start : start + 2] for start in range(max(1, len(run) - 1))]


def words(text: str) -> list[str]:
    """Return the folded words of `text` in order. `Mara's` gives `mara`, and `don't` stays whole."""
    folded = fold(text)
    if "'" in folded:
        folded = re.sub(r"(?<=\w)'(?:s|d|m|ll|re|ve)(?![a-z])", "", folded)
    if folded.isascii():
        return re.findall(_ASCII_WORD, folded)
    return [part for word in re.findall(_WORD, folded) for part in (pairs(word) if is_unspaced(word) else (word,))]


def terms(text: str) -> list[str]:
    """Return what two texts are compared by: the stems of the words that are not stop words, in order."""
    return [stem(word) for word in words(text) if word not in STOP_WORDS]


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """Return the stem of a folded English word, which need not be a word itself. Any other is returned as it is."""
    word = IRREGULAR.get(word, word)
    if not (2 < len(word) < 40 and word.isascii() and word.isalpha()) or word == "news":
        return word
    word = _without_inflection(word)
    if word.endswith("y") and len(word) > 2 and word[-2] not in "aeiou":
        word = word[:-1] + "i"
    for suffixes in (_DOUBLE_SUFFIXES, _ADJECTIVE_SUFFIXES):
        suffix, shorter = next((pair for pair in suffixes if word.endswith(pair[0])), ("", ""))
        if suffix and _syllables(word[: -len(suffix)]):
            word = word[: -len(suffix)] + shorter
    if (found := re.search(_LAST_SUFFIX, word)) and _syllables(word[: found.start()]) > 1:
        word = word[: found.start()]
    if word.endswith("e") and _syllables(word[:-1]) > _ends_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _syllables(word) > 1 else word


def _without_inflection(word: str) -> str:
    if word.endswith("sses") or (word.endswith("ies") and len(word) > 4):
        word = word[:-2]
    elif word.endswith("s") and not word.endswith(("ss", "us")):
        word = word[:-1]
    if word.endswith("eed"):
        return word[:-1] if _syllables(word[:-3]) else word
    base = word.removesuffix("ed") if word.endswith("ed") else word.removesuffix("ing")
    if base == word or "v" not in _shape(base):
        return word
    if base.endswith(("at", "bl", "iz")) and len(base) > 3:
        return base + "e"
    if len(base) > 3 and base[-1] == base[-2] and base[-1] in "bdgmnprt":
        return base[:-1]
    return base + "e" if _syllables(base) == 1 and _ends_short(base) else base


def _shape(word: str) -> str:
    """`v` for each vowel and `c` for each consonant. A y after a consonant is a vowel."""
    shape = ""
    for letter in word:
        shape += "v" if letter in "aeiou" or (letter == "y" and shape.endswith("c")) else "c"
    return shape


def _syllables(word: str) -> int:
    return _shape(word).count("vc")


def _ends_short(word: str) -> bool:
    """As in `hop` and `us`, where a dropped e would make another word."""
    return _shape(word) == "vc" or (_shape(word).endswith("cvc") and word[-1] not in "wxy")
