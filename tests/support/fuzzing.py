"""Seeded damage to files: to their bytes, and to their structure with the checksum made right.

`FUZZ_ROUNDS=20` makes every fuzzing test try 20 times as many cases, and `FUZZ_SEED` picks other ones.
"""

import json
import os
import random
import traceback

import numpy as np
from click.testing import CliRunner
from safetensors import safe_open
from safetensors.numpy import save_file

from clausewright import ClausewrightError
from clausewright.cli import main
from clausewright.files import _crc32

_DEEP = {f'"nested {depth}"': "[" * depth + "]" * depth for depth in (300, 900, 100_000)}
_NUMBERS = (-1, 0, 1, 2, 3, 255, 256, 513, 65_536, 2**31 - 1, 2**31, -(2**31), 2**62, 2**63, -(2**64), 10**400)
_OTHERS = (0.5, -0.5, 1e308, float("nan"), True, None, "", "\ud800", "a\nb\0", "猫", [], {}, *map(json.loads, _DEEP))
_TYPES = (np.bool_, np.uint8, np.int8, np.int16, np.uint32, np.int64, np.uint64, np.float16, np.float32, np.float64)


def fuzz(count, attempt):
    """Calls `attempt(rng)`, which says whether the damage was accepted. It may raise only a one-line error of ours."""
    seed, outcomes, faults = os.environ.get("FUZZ_SEED", "0"), [], {}
    for case in range(count * int(os.environ.get("FUZZ_ROUNDS", "1"))):
        try:
            outcomes.append(bool(attempt(random.Random(f"{seed} {case}"))))
        except Exception as error:
            outcomes.append(False)
            if not isinstance(error, ClausewrightError) or "\n" in str(error):
                frames = [
                    each for each in traceback.extract_tb(error.__traceback__) if "site-pack" not in each.filename
                ]
                faults.setdefault(f"{frames[-1].filename}:{frames[-1].lineno}", f"case {case}: {error!r:.200}")
    assert not faults, "\n".join(map(str, faults.items()))
    assert any(outcomes) and not all(outcomes), "the damage must be both slight and grave"


def damaged_bytes(content, rng):
    at, noise = rng.randrange(len(content)), rng.randbytes(rng.choice([1, 1, 8]))
    return rng.choice([content[:at], content[:at] + noise + content[at + len(noise) :], rng.randbytes(at)])


def _places(tree, path=()):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield (*path, key), tree, key
        if isinstance(value, dict | list):
            yield from _places(value, (*path, key))


def damaged_tree(tree, rng):
    """A copy with one value changed, dropped or repeated. Each kind of field is as likely, however long its list."""
    tree, kinds = json.loads(json.dumps(tree)), {}
    for path, parent, key in _places(tree):
        kinds.setdefault(tuple(step for step in path if isinstance(step, str))[-2:], []).append((parent, key))
    parent, key = rng.choice(rng.choice(list(kinds.values())))
    old, roll = parent[key], rng.random()
    if roll < 0.1:
        del parent[key]
    elif roll < 0.7 and type(old) in (int, float):
        parent[key] = rng.choice([*_NUMBERS, old - 1, old + 1, 2 * old, -old])
    elif roll < 0.5 and isinstance(old, list):
        parent[key] = rng.choice([old[::-1], old[1:], old * 2, old[:1]])
    elif roll < 0.8:
        other, place = rng.choice(rng.choice(list(kinds.values())))
        parent[key] = json.loads(json.dumps(other[place]))
    else:
        parent[key] = rng.choice(_NUMBERS + _OTHERS)
    return tree


def deepened(text):
    """Python could not have written such nesting."""
    for mark, nest in _DEEP.items():
        text = text.replace(mark, nest)
    return text


def damaged_json(text, rng):
    return deepened(json.dumps(damaged_tree(json.loads(text), rng)))


def damaged_arrays(arrays, rng):
    arrays, name, roll = dict(arrays), rng.choice(sorted(arrays)), rng.random()
    array = arrays.pop(name).copy()
    with np.errstate(all="ignore"):
        if roll < 0.55 and array.size and array.dtype.kind in "iuf":
            floats = array.dtype.kind == "f"
            array = array.astype(np.int64) if array.dtype.kind == "i" and rng.random() < 0.3 else array
            ends = (np.finfo if floats else np.iinfo)(array.dtype)
            odd = [np.nan, np.inf, 1e9] if floats else [int(array.max()) + 1, rng.getrandbits(31)]
            where = rng.choice([rng.randrange(array.size), slice(None)])
            array.reshape(-1)[where] = np.array(rng.choice([ends.min, ends.max, -2, -1, 0, 1, *odd])).astype(
                array.dtype
            )
        elif roll < 0.7 and array.dtype.kind != "U":
            array = array.astype(rng.choice(_TYPES))
        elif roll < 0.95:
            rows = np.atleast_1d(array)
            shapes = rows[1:], rows[:0], rows[::-1], rows[..., :0], rows[..., 1:], rows.T, rows[None], rows.ravel()
            array = rng.choice([*shapes, np.concatenate([rows, rows]), np.zeros((), array.dtype)])
        else:
            return arrays
    return arrays | {name: np.array(array, order="C")}


def read_container(path):
    """The envelope as plain data, and the arrays."""
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["clausewright"]), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def write_container(path, envelope, arrays):
    header = deepened(json.dumps(envelope["header"]))
    checked = json.dumps(envelope | {"header": "HEADER", "crc32": _crc32(header.encode(), arrays)})
    save_file(arrays, path, {"clausewright": checked.replace('"HEADER"', header)})


def damage_container(source, target, rng):
    envelope, arrays = read_container(source)
    roll = rng.random()
    if roll < 0.1:
        target.write_bytes(damaged_bytes(source.read_bytes(), rng))
    elif roll < 0.45 and arrays:
        write_container(target, envelope, damaged_arrays(arrays, rng))
    else:
        write_container(target, envelope | {"header": damaged_tree(envelope["header"], rng)}, arrays)


def works_or_says_why(*arguments):
    """Whether the command worked. If not, it must have said why in one line; any other exception goes through."""
    result = CliRunner().invoke(main, [*map(str, arguments), "--quiet"], catch_exceptions=False)
    if result.exit_code:
        said = result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1
        assert result.exit_code == 1 and (said or "FAILED" in result.stdout), result.output
        assert "out of memory" not in result.stderr, result.stderr
    return not result.exit_code
