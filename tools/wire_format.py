"""Protobuf's wire format, for scripts and tests that have no generated classes."""

import struct
from collections.abc import Mapping
from typing import Any


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while data[position] & 0x80:
        value |= (data[position] & 0x7F) << shift
        shift, position = shift + 7, position + 1
    value |= data[position] << shift
    return value - (1 << 64) if value >> 63 else value, position + 1


class Message:
    """The fields of a serialized message, by number. A varint is an int, and anything else is bytes."""

    def __init__(self, data: bytes) -> None:
        self.fields: dict[int, list[Any]] = {}
        position = 0
        while position < len(data):
            tag, position = _read_varint(data, position)
            value: int | bytes
            if tag & 7 == 0:
                value, position = _read_varint(data, position)
            else:
                size, position = _read_varint(data, position) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], position)
                value, position = data[position : position + size], position + size
            self.fields.setdefault(tag >> 3, []).append(value)

    def __contains__(self, field: int) -> bool:
        return field in self.fields

    def all(self, field: int) -> list[Any]:
        return self.fields.get(field, [])

    def number(self, field: int) -> int:
        return self.fields.get(field, [0])[-1]

    def raw(self, field: int) -> bytes:
        return self.fields.get(field, [b""])[-1]

    def text(self, field: int) -> str:
        return self.raw(field).decode()

    def message(self, field: int) -> "Message":
        return Message(self.raw(field))

    def messages(self, field: int) -> list["Message"]:
        return [Message(data) for data in self.all(field)]

    def packed_ints(self, field: int) -> list[int]:
        data, position, values = b"".join(self.all(field)), 0, []
        while position < len(data):
            value, position = _read_varint(data, position)
            values.append(value)
        return values

    def floats(self, field: int) -> list[float]:
        return [value for (value,) in struct.iter_unpack("<f", b"".join(self.all(field)))]


def _varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _encode_field(field: int, value: Any) -> bytes:
    if isinstance(value, list | tuple):
        return b"".join(_encode_field(field, element) for element in value)
    if isinstance(value, int):
        return _varint(field << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(field << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else encode(value) if isinstance(value, Mapping) else value
    return _varint(field << 3 | 2) + _varint(len(data)) + data


def encode(fields: Mapping[int, Any]) -> bytes:
    """Serializes {field number: value}. A mapping is a nested message, and a list a repeated field."""
    return b"".join(_encode_field(field, value) for field, value in fields.items())
