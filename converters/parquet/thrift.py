"""The part of Thrift's compact protocol that Parquet's headers and footer need.

A struct is a dict from field number to value; a `Long` is an i64, and any other int an i32.
"""

from typing import Any


class Long(int):
    pass


_TYPES = {bool: 1, int: 5, Long: 6, bytes: 8, str: 8, list: 9, dict: 12}


def varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])


def encode(value: Any) -> bytes:
    if isinstance(value, bool):  # in a list; a struct keeps it in the field's header
        return b"\1" if value else b"\2"
    if isinstance(value, int):
        return varint(value << 1 ^ value >> 63)
    if isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        return varint(len(data)) + data
    if isinstance(value, list):
        kind = _TYPES[type(value[0])]
        head = bytes([len(value) << 4 | kind]) if len(value) < 15 else bytes([0xF0 | kind]) + varint(len(value))
        return head + b"".join(map(encode, value))
    pieces, previous = [], 0
    for number, item in sorted(value.items()):
        pieces += [bytes([number - previous << 4 | _TYPES[type(item)]]), encode(item)]
        previous = number
    return b"".join(pieces) + b"\0"
