"""Writes TFRecord files from the format's description, sharing nothing with the reader."""

import functools
import struct

import numpy as np

CRC_TABLE = [functools.reduce(lambda c, _: c >> 1 ^ 0x82F63B78 * (c & 1), range(8), byte) for byte in range(256)]


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def feature(value):
    if isinstance(value, bytes):
        return field(1, field(1, value))
    values = np.ravel(value)
    if values.dtype.kind == "f":
        return field(2, field(1, values.astype("<f4").tobytes()))
    return field(3, field(1, b"".join(varint(int(number)) for number in values)))


def frame(data):
    length = struct.pack("<Q", len(data))
    return length + checksum(length) + data + checksum(data)


def record(**features):
    entries = (field(1, field(1, name.encode()) + field(2, feature(value))) for name, value in features.items())
    return frame(field(1, b"".join(entries)))
