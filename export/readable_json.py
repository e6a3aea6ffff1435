"""The JSON files that describe an export."""

import msgspec


def readable_json(content: object) -> bytes:
    """Indented, and the same from run to run. NumPy's integers count as integers."""
    return msgspec.json.format(msgspec.json.encode(content, enc_hook=int, order="deterministic")) + b"\n"
