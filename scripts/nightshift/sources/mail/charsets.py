"""Turn the bytes of a body or a header into text, whatever charset they claim to be in."""

from __future__ import annotations

import binascii
import codecs
import re

from nightshift.sources.mail.alphabets import central_codec, is_western, russian_codec, russian_plausibility

# Mailers name a charset and then use its Windows superset, or a name that Python does not know.
ALIASES = {
    "gb18030": "gb2312 gbk gb231280 euccn cp936 ms936 windows936 csgb2312 chinese",
    "cp950": "big5 cnbig5 windows950",
    "cp932": "shiftjis sjis mskanji windows31j windows932",
    "cp949": "ksc56011987 ksc5601 euckr windows949 ms949",
    "cp1252": "iso88591 latin1 ansi",
    "cp1254": "iso88599",
    "cp874": "windows874 tis620 iso885911",
    "iso8859_8": "iso88598i iso88598e",
    "iso8859_6": "iso88596i iso88596e",
    "iso2022_jp_ext": "iso2022jp csiso2022jp cp50220 cp50221",
    "utf_7": "unicode11utf7",
    "mac_roman": "mac macintosh",
    "": "ascii usascii ansix341968 idna punycode unicodeescape rawunicodeescape charmap undefined",
}
# Text that is labelled with one of these and has bytes 80 to 9F is in the Windows charset for the same languages.
WINDOWS_TWINS = {"iso8859-2": "cp1250", "iso8859-7": "cp1253", "iso8859_8": "cp1255", "iso8859-15": "cp1252"}
MULTIBYTE = ("gb18030", "cp950", "big5hkscs", "cp932", "euc_jp", "cp949")
# For each East Asian charset: the first bytes of its everyday characters, and a few of the very commonest.
EAST_ASIAN = {
    "gb18030": (rb"[\xa1-\xa3\xb0-\xd7][\xa1-\xfe]", "的一是不了在有我你他这中为上个们到时好请会，。"),
    "cp950": (rb"[\xa1-\xc6].", "的一是不了在有我你他這中為上個們到時好請會，。"),
    "cp932": (rb"[\x81-\x83\x88-\x98].", "のにはをたがでてとしれさいすまるんかスンート"),
    "euc_jp": (rb"[\xa1\xa4\xa5\xb0-\xcf].", "のにはをたがでてとしれさいすまるんかスンート"),
    "cp949": (rb"[\xa1\xb0-\xc8][\xa1-\xfe]", "이다는의에을를하가고한지니습요서로기"),
}
SAMPLE_BYTES, WORD_BYTES = 2000, 20
_WESTERN = "[À-ÖØ-öø-ÿŒœ‘’“”„–—…•€£©®™«»°¿¡´µ§ªº±²³¼½¾·×\xa0]"
_REPEATED, _RUN = r"([^\x00-\x7f])\1+", r"[^\x00-\x7f]{3,}"
# Mailers leave spaces and question marks in a word, even before an escape ("Ready?=F0"), and cut the last one short.
_ENCODED_WORD = r"""(?x) =\?([^?\s]*)\?([bBqQ])\? ((?:(?!=\?[^?\s]*\?[bBqQ]\?).)*?)
    (?: \?=(?![0-9A-F]{2}[^?\s]*\?=) | \??$ )"""


def find_codec(label: str) -> str:
    """Return Python's name for a charset, or "" if it is unknown or says nothing about high bytes."""
    name = label.lower().partition("*")[0].strip("\"' ").removeprefix("3d").removeprefix("x-")
    squeezed = re.sub(r"[^a-z0-9]", "", name)
    for codec, spellings in ALIASES.items():
        if squeezed in spellings.split():
            return codec
    for spelling in (name, re.sub(r"^(?:windows|win|cp)(?=\d)", "cp", squeezed), squeezed.replace("8859", "8859_")):
        try:
            b"    ".decode(spelling, "replace")  # Refuses codecs that are not for text, such as zlib.
            return codecs.lookup(spelling).name
        except (LookupError, ValueError):
            continue
    return ""


def _extension(codec: str, raw: bytes) -> tuple[str, int]:
    """Read a character that mailers add to a charset, at the start of `raw`. Returns it and its size, or raises."""
    if codec == "gb18030" and raw.startswith(b"\x80"):
        return "€", 1
    if codec == "cp950":
        return raw[:2].decode("big5hkscs"), 2
    if codec == "utf-8" and re.match(rb"\xed[\xa0-\xaf].\xed", raw):  # An emoji as two surrogates, from Java or MySQL.
        return raw.decode("utf-8", "surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16"), 6
    if codec.startswith(("euc_jp", "iso2022_jp")) and re.match(rb"[\x2d\xad][\x21-\x7e\xa1-\xfe]", raw):
        cell = raw[1] & 0x7F  # NEC's row 13, with ① and ㈱, which Python has only in cp932.
        return bytes([0x87, cell + (0x1F if cell < 0x60 else 0x20)]).decode("cp932"), 2
    raise UnicodeError(codec)


def _read_extension(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    text, size = _extension(error.encoding, error.object[error.start : error.start + 6])
    return text, error.start + size


codecs.register_error("mail-extensions", _read_extension)


def _strictly(raw: bytes, codec: str) -> str | None:
    try:
        return raw.decode(codec, "mail-extensions")
    except UnicodeError:
        return None


def _nearly(raw: bytes, codec: str) -> str | None:
    """Decode text that is in `codec` but for a few bytes, such as a character that was cut in half."""
    text = raw.decode(codec, "replace")
    return text if text.count("\ufffd") * 4 <= len(re.findall(r"[^\x00-\x7f\ufffd]", text)) else None


def _plausibility(sample: bytes, codec: str) -> float:
    """Roughly, the share of the non-ASCII characters that ordinary text in this charset would have."""
    text = sample.decode(codec, "replace")
    high = re.findall(r"[^\x00-\x7f]", text) or [""]
    if codec in EAST_ASIAN:
        everyday, commonest = EAST_ASIAN[codec]
        usual = sum(bool(re.fullmatch(everyday, letter.encode(codec, "ignore"))) for letter in high)
        in_latin_words = len(re.findall(r"[a-zA-Z][^\x00-\x7f][a-z]", text))
        return (usual - in_latin_words + sum(letter in commonest for letter in high)) / len(high)
    if codec == "cp1252":
        # Other scripts come out as runs of accents and signs. A rule drawn with one sign is no such run.
        text = re.sub(_REPEATED, r"\1", text)
        return len(re.findall(_WESTERN, re.sub(_RUN, "", text))) / max(1, len(re.findall(r"[^\x00-\x7f]", text)))
    return russian_plausibility(text)


def _sample(raw: bytes) -> bytes:
    """From the word where the text stops being ASCII, which in HTML is far down."""
    first = re.search(rb"[\x80-\xff]", raw)
    return raw[max(0, first.start() - WORD_BYTES) if first else 0 :][:SAMPLE_BYTES]


def guess_codec(raw: bytes) -> str:
    sample = _sample(raw)
    if central := central_codec(sample):
        return central
    russian = () if is_western(sample) else (russian_codec(sample),)
    scores = {codec: _plausibility(sample, codec) for codec in ("cp1252", *EAST_ASIAN, *russian)}
    best = max(scores, key=lambda codec: scores[codec])
    return best if scores[best] > 0.6 else "cp1252"


def guess_label(raw: bytes) -> str:
    """For the headers of a message that names no charset: a name is too short to judge without the rest."""
    lines = [line for line in raw.split(b"\n") if _strictly(line, "utf-8") is None]
    return guess_codec(b"\n".join(lines)) if lines else ""


def _decode_seven_bit(raw: bytes, codec: str) -> str:
    if re.search(rb"\x1b\$[B@]", raw) and not codec.startswith("iso2022"):
        codec = "iso2022_jp_ext"
    return _strictly(raw, codec or "ascii") or raw.decode(codec or "ascii", "replace")


def _bears_out(raw: bytes, text: str, codec: str) -> bool:
    """Some charsets decode nearly any bytes, and are what a mailer says when it does not know."""
    if codec == "cp1252":
        return not re.search(_RUN, re.sub(_REPEATED, r"\1", text)) or _plausibility(_sample(raw), codec) > 0.3
    has_private_use = codec in EAST_ASIAN and re.search("[\ue000-\uf8ff]", text)
    return not has_private_use or guess_codec(raw) in (codec, "cp1252")


def _partly_utf8(raw: bytes) -> str | None:
    """A gateway may add its footer in another charset than the text's."""
    lines = [(line, _strictly(line, "utf-8")) for line in raw.split(b"\n")]
    others = b"\n".join(line for line, text in lines if text is None)
    in_all, in_others = (len(re.findall(rb"[\x80-\xff]", piece)) for piece in (raw, others))
    if in_all - in_others < in_all / 4:
        return None
    codec = guess_codec(others)
    return "\n".join(text or _nearly(line, "utf-8") or line.decode(codec, "replace") for line, text in lines)


def decode_text(raw: bytes, label: str = "") -> str:
    """Trust the label as far as the bytes bear it out. Never raises."""
    codec = find_codec(label)
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not codec.startswith("utf-32"):
        return raw.decode("utf-16", "replace")
    if codec == "utf-16" and raw[::2].count(0) > raw[1::2].count(0):
        codec = "utf-16-be"
    if codec in WINDOWS_TWINS and re.search(rb"[\x80-\x9f]", raw):
        codec = WINDOWS_TWINS[codec]
    if codec.startswith(("utf-16", "utf-32")):
        if b"\0" in raw or not raw.isascii():
            return raw.decode(codec, "replace")
        codec = ""
    if raw.isascii():
        return _decode_seven_bit(raw, codec)
    as_utf8 = _strictly(raw, "utf-8")
    as_labelled = _strictly(raw, codec) if codec else None
    # Valid UTF-8 is hardly ever an accident, except for a word or two in a double-byte charset.
    if as_utf8 and not (as_labelled and codec in MULTIBYTE and len(raw) < 40 and max(as_utf8) < "\u0800"):
        return as_utf8.lstrip("\ufeff")
    if as_labelled and _bears_out(raw, as_labelled, codec):
        return as_labelled
    if codec not in ("", "cp1252") and not as_labelled and (text := _nearly(raw, codec)):
        return text
    return _nearly(raw, "utf-8") or _partly_utf8(raw) or raw.decode(guess_codec(raw), "replace")


def decode_base64(raw: bytes) -> bytes:
    """Accept missing padding, and pieces that were each padded and then joined."""
    pieces = (re.sub(rb"[^A-Za-z0-9+/]", b"", piece) for piece in raw.split(b"="))
    return b"".join(binascii.a2b_base64(piece[: -1 if len(piece) % 4 == 1 else None] + b"==") for piece in pieces)


def decode_words(text: str) -> str:
    """Decode a header's =?charset?B?...?= words. Neighbours are joined first: a character may span two."""
    runs: list[tuple[str, str, bytearray]] = []  # The plain text before, the charset, the bytes.
    end = 0
    for word in re.finditer(_ENCODED_WORD, text):
        before, label, payload = text[end : word.start()], word[1].lower(), word[3].encode()
        raw = decode_base64(payload) if word[2] in "bB" else binascii.a2b_qp(payload, header=True)
        if runs and not before.strip():
            before = ""
        if runs and not before and runs[-1][1] == label and not label.startswith(("utf-16", "utf-7")):
            runs[-1][2].extend(raw)
        else:
            runs.append((before, label, bytearray(raw)))
        end = word.end()
    return "".join(before + decode_text(bytes(raw), label) for before, label, raw in runs) + text[end:]


def hide_words(text: str) -> str:
    """Blank out encoded words, keeping their length, so that a comma or an @ inside one is not read as syntax."""
    return re.sub(_ENCODED_WORD, lambda word: "_" * len(word[0]), text)
