"""The CRC-32 that ends both an engine's packet and a link's frame."""

import zlib

CHECKSUM_BYTES = 4


def with_checksum(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(CHECKSUM_BYTES, "little")
