"""A parser for the files of an offline wandb run."""

import json
import struct

from wandb.proto.wandb_internal_pb2 import Record

BLOCK_BYTES = 32768
HEADER_BYTES = 7
FINAL_FRAGMENT_TYPES = (1, 4)  # FULL and LAST


def read_latest_records(run_directory):
    """Return the records of the latest offline wandb run in `run_directory`."""
    return read_records(max(run_directory.glob("wandb/offline-run-*")))


def read_records(wandb_directory):
    """Parse the .wandb file in `wandb_directory`, a LevelDB log whose records may span several blocks."""
    [path] = wandb_directory.glob("*.wandb")
    data, offset, payload, records = path.read_bytes(), HEADER_BYTES, b"", []
    while offset + HEADER_BYTES <= len(data):
        if -offset % BLOCK_BYTES in range(1, HEADER_BYTES):
            offset += -offset % BLOCK_BYTES
        _, length, fragment_type = struct.unpack_from("<IHB", data, offset)
        payload += data[offset + HEADER_BYTES : offset + HEADER_BYTES + length]
        offset += HEADER_BYTES + length
        if fragment_type in FINAL_FRAGMENT_TYPES:
            records.append(Record.FromString(payload))
            payload = b""
    return records


def parse_items(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}
