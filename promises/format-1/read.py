"""A second reader of gpulap's stored formats. It follows docs/formats.md and shares no code.

    python3 read.py NAME.lap       prints the dispatches and their durations, as JSON
    python3 read.py NAME.lapcap    prints the memory before and after, as JSON

It needs only Python 3.11. It does not place work on the host's clock.
"""

import json
import math
import struct
import sys
import tomllib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAGIC = b"\x89LAP\r\n\x1a\n"
CATALOG, FIRST_QUEUE = 0, 16
BATCH, SHAPE, LABEL_NAME = 1, 2, 3
PROCESS, DEVICE, QUEUE, KERNEL, RENAME, SHADER_CLOCK_SAMPLE, CLOSED = 16, 17, 18, 19, 20, 22, 27
SHADER_CLOCK = 2
REASONS = [
    "unknown",
    "filtered",
    "not_sampled",
    "unsupported",
    "no_room",
    "concurrent",
    "unfinished",
    "empty",
    "bad_reading",
    "uncalibrated",
]

Json = dict[str, Any]


def varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """The fields of a Protocol Buffers message, in order."""
    at = 0
    while at < len(data):
        key, at = varint(data, at)
        if key & 7 == 0:
            value, at = varint(data, at)
            yield key >> 3, value
            continue
        length, at = varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
        yield key >> 3, data[at : at + length]
        at += length


class Message:
    def __init__(self, data: bytes) -> None:
        self.fields = list(fields(data))

    def numbers(self, field: int) -> list[int]:
        found = []
        for value in (value for number, value in self.fields if number == field):
            if isinstance(value, int):
                found.append(value)
                continue
            at = 0
            while at < len(value):
                item, at = varint(value, at)
                found.append(item)
        return found

    def signed(self, field: int) -> list[int]:
        return [(number >> 1) ^ -(number & 1) for number in self.numbers(field)]

    def number(self, field: int) -> int:
        return [0, *self.numbers(field)][-1]

    def raw(self, field: int) -> bytes:
        return [b"", *(v for n, v in self.fields if n == field and isinstance(v, bytes))][-1]

    def text(self, field: int) -> str:
        return self.raw(field).decode(errors="replace")

    def double(self, field: int) -> float:
        return float(struct.unpack("<d", self.raw(field) or bytes(8))[0])


class Stream:
    def __init__(self, path: Path) -> None:
        data = path.read_bytes()
        if data[:8] != MAGIC or int.from_bytes(data[8:10], "little") != 1:
            sys.exit(f"{path} is not a stream of version 1")
        self.blocks: list[tuple[int, list[tuple[int, bytes]]]] = []
        at, damaged = 12, False
        while at + 16 <= len(data):
            length, lane, payload_sum, header_sum = struct.unpack_from("<4I", data, at)
            if zlib.crc32(data[at : at + 12]) != header_sum:
                at, damaged = at + 1, True
                continue
            payload, at = data[at + 16 : at + 16 + length], at + 16 + length
            if zlib.crc32(payload) != payload_sum:
                damaged = True
            elif lane == CATALOG or lane >= FIRST_QUEUE:
                self.blocks.append((lane, [(n, v) for n, v in fields(payload) if type(v) is bytes]))
            else:
                self.blocks.append((lane, []))
        lane, records = self.blocks[-1] if self.blocks else (CATALOG, [])
        closed = lane == CATALOG and [kind for kind, _ in records[-1:]] == [CLOSED]
        self.complete = closed and at == len(data) and not damaged

    def catalog(self, kind: int) -> list[Message]:
        records = (record for lane, block in self.blocks if lane == CATALOG for record in block)
        return [Message(data) for number, data in records if number == kind]

    def indexed(self, kind: int) -> dict[int, Message]:
        return {record.number(1): record for record in self.catalog(kind)}

    def shader_rate(self, device: int) -> float | None:
        """Timestamp ticks for each tick of the shader clock."""
        samples = [it for it in self.catalog(SHADER_CLOCK_SAMPLE) if it.number(1) == device]
        if len({it.number(2) for it in samples}) < 2:
            return None
        points = []
        for sample in samples:
            wrap = 1 << sample.number(5)
            width = (sample.number(4) - sample.number(3)) % wrap
            middle = (sample.number(3) - samples[0].number(3)) % wrap + width / 2
            points.append((sample.number(2) - samples[0].number(2), middle, max(width, 1) ** -2))
        total = sum(w for _, _, w in points)
        mean_x = sum(w * x for x, _, w in points) / total
        mean_y = sum(w * y for _, y, w in points) / total
        spread = sum(w * (x - mean_x) ** 2 for x, _, w in points)
        return float(sum(w * (x - mean_x) * (y - mean_y) for x, y, w in points) / spread)

    def name(self, kernel: int, submitted_ns: int) -> str:
        renames = [it for it in self.catalog(RENAME) if it.number(1) == kernel]
        names = ["", *(it.text(2) for it in renames if it.number(3) <= submitted_ns)]
        return names[-1] or self.indexed(KERNEL)[kernel].text(3)

    def dispatches(self) -> Iterator[Json]:
        for lane, records in self.blocks:
            if lane >= FIRST_QUEUE:
                shapes = [Message(data) for kind, data in records if kind == SHAPE]
                labels = [Message(data).text(1) for kind, data in records if kind == LABEL_NAME]
                for batch in (Message(data) for kind, data in records if kind == BATCH):
                    yield from self.batch(lane - FIRST_QUEUE, batch, shapes, labels)

    def batch(
        self, queue: int, batch: Message, shapes: list[Message], labels: list[str]
    ) -> Iterator[Json]:
        device = self.indexed(QUEUE)[queue].number(2)
        readings, ends = zip(batch.signed(9), batch.signed(10)), [0] * 4
        submission, submitted_ns = batch.number(1), batch.number(2)
        submission_deltas, submitted_deltas = iter(batch.signed(15)), iter(batch.signed(16))
        invocations = iter(batch.numbers(11))
        path = [labels[name] for name in batch.numbers(12)]
        marks = list(zip(batch.numbers(13), batch.numbers(14)))
        for position, (number, flags) in enumerate(zip(batch.numbers(7), batch.numbers(8))):
            for name in (name for at, name in marks if at == position):
                path = [*path, labels[name - 1]] if name else path[:-1]
            submission += next(submission_deltas, 0)
            submitted_ns += next(submitted_deltas, 0)
            shape, clock, counted = shapes[number], flags >> 4 & 3, next(invocations, 0)
            if clock:
                start_delta, ticks = next(readings)
                start = (ends[clock] + start_delta) % 2**64
                ends[clock] = (start + ticks) % 2**64
                time = self.duration(queue, clock, start, ends[clock])
            else:
                code = flags >> 6 & 0xFF
                time = REASONS[code if code < len(REASONS) else 0]
            if shape.number(1) != 0:
                continue
            kernel, repeats = self.indexed(KERNEL)[shape.number(2)], shape.number(7) or 1
            groups: list[int | None] = [*shape.numbers(3)] or [None] * 3
            yield {
                "pid": self.catalog(PROCESS)[0].number(3),
                "device": device,
                "queue": queue,
                "submission": submission,
                "kernel": self.name(shape.number(2), submitted_ns),
                "id": f"{int.from_bytes(kernel.raw(2), 'little') >> 32:08x}",
                **{f"groups_{axis}": count for axis, count in zip("xyz", groups)},
                "push_constants": shape.raw(4).hex(),
                "indirect": bool(shape.number(5)),
                "repeats": repeats,
                "duration_ns": time // repeats if isinstance(time, int) else None,
                "untimed_reason": time if isinstance(time, str) else None,
                "after_barrier": bool(flags & 1),
                "sampled": bool(flags & 8),
                "invocations": counted - 1 if counted else None,
                "label": " > ".join(path) or None,
            }

    def duration(self, queue: int, clock: int, start: int, end: int) -> int | str:
        """Nanoseconds, or why there are none."""
        described = self.indexed(QUEUE)[queue]
        device, wrap = described.number(2), 1 << described.number(4)
        tick_ns = self.indexed(DEVICE)[device].double(6)
        if clock == SHADER_CLOCK:
            rate = self.shader_rate(device)
            if rate is None:
                return "uncalibrated"
            wrap, tick_ns = 2**64, tick_ns * rate
        ticks = (end - start) % wrap
        if start == 0 or end == 0 or ticks >= wrap // 2:
            return "bad_reading"
        return math.floor(ticks * tick_ns + 0.5)


def read_recording(folder: Path) -> Json:
    streams = [Stream(path) for path in sorted(folder.glob("*.stream"))]
    return {
        "complete": all(it.complete for it in streams) and not any(folder.glob("*.stopped")),
        "executions": [row for stream in streams for row in stream.dispatches()],
    }


def lz4_length(block: bytes, at: int, length: int) -> tuple[int, int]:
    more = length == 15
    while more:
        length, more, at = length + block[at], block[at] == 255, at + 1
    return length, at


def lz4_block(block: bytes, out: bytearray) -> None:
    at = 0
    while at < len(block):
        token = block[at]
        length, at = lz4_length(block, at + 1, token >> 4)
        out += block[at : at + length]
        at += length
        if at < len(block):
            distance = int.from_bytes(block[at : at + 2], "little")
            length, at = lz4_length(block, at + 2, token & 15)
            for _ in range(length + 4):
                out.append(out[-distance])


def lz4_frame(data: bytes) -> bytes:
    """Unpacks one frame, without checking its sums."""
    if data[:4] != b"\x04\x22\x4d\x18":
        sys.exit("a memory file is not an LZ4 frame")
    out, flags = bytearray(), data[4]
    at = 7 + (8 if flags & 8 else 0)
    while size := int.from_bytes(data[at : at + 4], "little"):
        block = data[at + 4 : at + 4 + size % 2**31]
        if size >> 31:
            out += block
        else:
            lz4_block(block, out)
        at += 4 + len(block) + (4 if flags & 16 else 0)
    return bytes(out)


def read_capture(folder: Path) -> Json:
    manifest = tomllib.loads((folder / "capture.toml").read_text(encoding="utf-8-sig"))
    if manifest["version"] not in (1, 2, 3, 4):
        sys.exit(f"{folder} is not a capture of version 1 to 4")

    def contents(name: str) -> bytes:
        data = (folder / name).read_bytes()
        return lz4_frame(data) if name.endswith(".lz4") else data

    memory = []
    for entry in manifest.get("memory", []):
        before = contents(entry["before"])
        after = bytearray(before)
        if change := entry.get("after"):
            after[change["offset"] : change["offset"] + change["bytes"]] = contents(change["file"])
        memory.append({"before": before.hex(), "after": after.hex()})

    constants = bytes.fromhex(manifest["dispatch"].get("constants", "").replace(" ", ""))
    pointers = []
    for entry in manifest.get("pointers", []):
        holder = entry.get("memory")
        data = constants if holder is None else bytes.fromhex(memory[holder]["before"])
        for offset in sorted(entry.get("declared", []) + entry.get("guessed", [])):
            address = int.from_bytes(data[offset : offset + 8], "little")
            pointers.append({"memory": holder, "offset": offset, "to": target(manifest, address)})
    touched = {
        index: held_ranges(contents(cells["file"]), cells["cell_bytes"], entry["bytes"])
        for index, entry in enumerate(manifest.get("memory", []))
        if (cells := entry.get("touched"))
    }
    name = manifest["kernel"]["name"]
    return {"name": name, "memory": memory, "pointers": pointers, "touched": touched}


def held_ranges(bitmap: bytes, cell_bytes: int, size: int) -> list[list[int]]:
    """The start and end of each run of cells that a memory's files hold."""
    ranges: list[list[int]] = []
    for cell, start in enumerate(range(0, size, cell_bytes)):
        if bitmap[cell // 8] >> cell % 8 & 1:
            if not ranges or ranges[-1][1] != start:
                ranges.append([start, start])
            ranges[-1][1] = min(start + cell_bytes, size)
    return ranges


def target(manifest: Json, address: int) -> list[int] | None:
    """The memory that an address leads to, and the offset in it."""
    found = [
        (address - int(entry["address"], 16), index)
        for index, entry in enumerate(manifest["memory"])
        if "address" in entry and 0 <= address - int(entry["address"], 16) <= entry["bytes"]
    ]
    return [min(found)[1], min(found)[0]] if found else None


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    given = Path(sys.argv[1])
    read = read_capture if (given / "capture.toml").exists() else read_recording
    json.dump(read(given), sys.stdout, indent=1)
