"""Numbers as people type and read them: `10B` tokens, `64MB`, `1_000`."""

import re
from decimal import Decimal

_NUMBER = re.compile(r"(\d{1,3}(?:,\d{3})+|\d[\d_]*(?:\.\d+)?|\.\d+)(e\d{1,2})?\s*([a-z]*)", re.ASCII)
_COUNTS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}
_SIZES = {"": 1, "b": 1} | {
    letter + suffix: base ** (power + 1)
    for power, letter in enumerate("kmgt")
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def _scaled(value: object, units: dict[str, int], example: str) -> int:
    match = _NUMBER.fullmatch(str(value).strip().lower())
    if match and match[3] in units:
        number = Decimal(re.sub("[,_]", "", match[1]) + (match[2] or "")) * units[match[3]]
        grouped = "." in match[1] and not (match[2] or match[3] or isinstance(value, float))  # 1.000 may be a thousand
        if not grouped and (number == int(number) or (match[3] and units is _SIZES)):
            return int(number)
    raise ValueError(f"expected a whole number such as {example}")


def parse_count(value: object) -> int:
    return _scaled(value, _COUNTS, "1024, 1_000, 500M or 10B")


def parse_size(value: object) -> int:
    return _scaled(value, _SIZES, "64MB, 1GiB or 1_000_000")


def show_size(size: float) -> str:
    if size == 1:
        return "1 byte"
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5 or unit == "TB":
            break
        size /= 1000
    return f"{size:,.0f} {unit}" if unit == "bytes" or size >= 99.95 else f"{size:.1f} {unit}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
