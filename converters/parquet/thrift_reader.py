"""Reads Thrift's compact protocol, in which Parquet keeps its footer, its page index and its page headers."""

from typing import Any

from tokenbale._base import limits

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET = range(1, 11)
_STRUCT = 12


class ThriftReader:
    """Reads values one after the other. Bytes that are not Thrift raise ValueError or IndexError."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._data = data
        self.position = 0

    def struct(self, depth: int = 0) -> dict[int, Any]:
        """The next struct, as a dict from field number to value."""
        fields: dict[int, Any] = {}
        number = 0
        while header := self._byte():
            step, kind = header >> 4, header & 15
            number = number + step if step else self._integer()
            if kind in (_TRUE, _FALSE):
                fields[number] = kind == _TRUE
            else:
                fields[number] = self._value(kind, depth + 1)
        return fields

    def varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            number |= (byte & 127) << shift
            if byte < 128:
                return number
        raise ValueError("a number is too long")

    def _value(self, kind: int, depth: int) -> Any:
        if depth > limits.NESTING:
            raise ValueError("its metadata is nested too deeply")
        if kind in (_I16, _I32, _I64):
            return self._integer()
        if kind in (_TRUE, _FALSE, _BYTE):
            return self._byte()
        if kind in (_DOUBLE, _BINARY):
            size = 8 if kind == _DOUBLE else self.varint()
            self.position += size
            return bytes(self._data[self.position - size : self.position])
        if kind in (_LIST, _SET):
            header = self._byte()
            count = self.varint() if header >> 4 == 15 else header >> 4
            if count > len(self._data):
                raise ValueError("a list is longer than its metadata")
            return [self._value(header & 15, depth + 1) for _ in range(count)]
        if kind == _STRUCT:
            return self.struct(depth)
        raise ValueError(f"its metadata has a value of the unknown type {kind}")

    def _byte(self) -> int:
        self.position += 1
        return self._data[self.position - 1]

    def _integer(self) -> int:
        number = self.varint()
        return number >> 1 ^ -(number & 1)
