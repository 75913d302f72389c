"""Stored forms, written as docs/file-format.md says, and changes that get past their checksums."""

import copy
import hashlib
import json
import struct
import zlib

import numpy as np

NUMBERS = [0, 1, 2, 3, -1, 7, 1001, 2**31 - 1, 2**31, 2**32 + 2, 2**63, 10**30, 499_999_999]
FRACTIONS = [0.5, 2.0, -0.0, -1e-60, 1e-60, 1 - 1e-9, 3.2e38, 1e300, float("nan"), float("inf")]
TEXTS = ["", "3", "x", "y", "LSTM", "Both", "tanh", "a\0", "é", "\ud800", "state.h", "n" * 1001]
OTHERS = [None, True, False, [], [2], [[1]], [True], ["a"], ["a", "a"], ["a", 1], {}, {"h": 2}]
KEYS = ["shares", "name", "initial", "alpha", "step", "h", "other"]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def model_file(metadata, tensors, change_header=lambda header: header):
    """A file whose digest holds, whatever is in it."""
    fields = [each.encode() for key in sorted(metadata) for each in (key, metadata[key])]
    for name, tensor in sorted(tensors.items()):
        fields += [name.encode(), ",".join(map(str, tensor.shape)).encode(), tensor.tobytes()]
    digest = hashlib.sha256(b"".join(struct.pack("<Q", len(each)) + each for each in fields))
    header, end = {"__metadata__": {**metadata, "dflow.digest": digest.hexdigest()}}, 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(change_header(header)).encode()
    return (
        struct.pack("<Q", len(text)) + text + b"".join(each.tobytes() for each in tensors.values())
    )


def places(value):
    """Every container in some JSON, with each of its keys or positions."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def changed_json(value, random):
    """With one value replaced, removed, repeated or added."""
    root = [copy.deepcopy(value)]
    every = list(places(root))
    holder, key = pick(random, every)
    # Values from like places are the likeliest to pass the first checks.
    alike = [each[at] for each, at in every if at == key and type(each[at]) is type(holder[key])]
    names = [each[at] for each, at in every if at == "name"]
    new = copy.deepcopy(
        pick(
            random, pick(random, [NUMBERS, FRACTIONS, TEXTS, OTHERS, alike, alike, names or alike])
        )
    )
    action = random.integers(8) if holder is not root else 7
    if action == 0:
        del holder[key]
    elif action == 1 and isinstance(holder, list):
        holder.insert(key, new)
    elif action == 1:
        holder[pick(random, KEYS)] = new
    elif action == 2 and isinstance(holder, dict) and "kind" in holder and names:
        holder["shares"] = pick(random, names)
    else:
        holder[key] = new
    return root[0]


def changed_text(text, random):
    """With a few characters replaced, so that it may be JSON no longer."""
    at = pick(random, [0, len(text), *random.integers(len(text), size=6)])
    new = pick(
        random, ["", "'", ",", "0", "e9", "-", " ", "\n", "\ufeff", "/**/", "]", "[" * 10**4]
    )
    return text[:at] + new + text[at + random.integers(2) :]


def changed_tensors(tensors, random):
    name = pick(random, list(tensors) or ["none"])
    old = tensors.get(name, np.ones(1, np.float32))
    spoiled = old.copy()
    spoiled.flat[random.integers(old.size)] = pick(random, [np.nan, np.inf, -np.inf, -3e38])
    rest = {key: tensors[key] for key in tensors if key != name}
    new = pick(random, [spoiled, spoiled, old.T, old[None], old[:0], old.ravel()[0]])
    return pick(random, [rest, {**tensors, "other": old}, *[{**rest, name: new}] * 4])


def checksummed(content):
    return content + struct.pack("<I", zlib.crc32(content))


def changed_bytes(content, random):
    """A state or a snapshot, changed, with a checksum that holds. Most changes hit the counts."""
    body = bytearray(content[:-4])
    at = 2 * random.integers(min(len(body), pick(random, [200, 200, len(body)])) // 2)
    count = struct.pack("<I", pick(random, [0, 1, 2, 2**16, 2**29, 2**31 - 1, 2**31, 2**32 - 1]))
    new = pick(
        random, [count, count, random.bytes(2), b"\0\xd8", b"a\0", struct.pack("<f", np.nan)]
    )
    size = pick(random, [len(new)] * 6 + [0, 2 * len(new), len(body)])
    body[at : at + size] = new
    return checksummed(bytes(body))
