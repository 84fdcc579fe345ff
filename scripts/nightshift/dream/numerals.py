"""Chinese and Japanese numerals as digits, so that 三千, 3千 and 3000 are one amount."""

from __future__ import annotations

import re

DIGITS = dict(zip("一二三四五六七八九两兩", (*range(1, 10), 2, 2)))
UNITS = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_UNIT = f"[{''.join(UNITS)}]"
_DIGIT = rf"(?:[{''.join(DIGITS)}]|(?<![\d.])\d{{1,4}}(?:\.\d{{1,4}})?(?!\d))"
# A unit alone is mostly part of a word (十分, 百度, 千葉), and the 三 of 周三 is a weekday.
_OPENING = rf"(?<![周週期拜])(?={_DIGIT}{_UNIT}|十(?:{_DIGIT}|[万萬])|[十百千][元块円岁歳])"
_AMOUNT = rf"{_OPENING}(?:{_DIGIT}?{_UNIT}零?){{1,8}}{_DIGIT}?"


def _digits(found: re.Match[str]) -> str:
    pieces = re.findall(r"[\d.]+|.", found[0])
    parts: list[float] = []
    number = 0.0
    for piece in pieces:
        if piece in UNITS:  # It multiplies all that is smaller before it: 三千五百万.
            while parts and parts[-1] < UNITS[piece]:
                number += parts.pop()
            parts.append((number or 1) * UNITS[piece])
            number = 0
        elif piece != "零":
            number = DIGITS.get(piece) or float(piece)
    if number and len(pieces[-1]) == 1 and pieces[-2] in UNITS:  # 三千五 is 3,500.
        number *= UNITS[pieces[-2]] // 10
    return str(round(sum(parts) + number))


def with_digits(text: str) -> str:
    return re.sub(_AMOUNT, _digits, text) if re.search(_UNIT, text) else text
