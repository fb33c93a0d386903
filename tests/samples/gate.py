"""Small synthetic profiles and archives for the tests of uploads and comparisons."""

import io
import json
import os
import tarfile
import zipfile

BASE_US = 1_700_000_000_000_000


def trace(steps, rank=0, memory_bytes=None):
    """A Kineto trace. Each step maps names to milliseconds; `*_kernel` and `*nccl*` run on the device."""
    events, now = [], BASE_US
    for number, parts in enumerate(steps):
        began, first = now, len(events)
        for name, milliseconds in parts.items():
            on_device = name.endswith("_kernel") or "nccl" in name
            place = {"cat": "kernel", "pid": 0, "tid": 7} if on_device else {"cat": "cpu_op", "pid": 1, "tid": 1}
            events.append({"ph": "X", "name": name, "ts": now, "dur": round(milliseconds * 1000), **place, "args": {}})
            now += events[-1]["dur"]
        mark = {"ph": "X", "cat": "user_annotation", "name": f"ProfilerStep#{number}", "pid": 1, "tid": 1}
        events.insert(first, mark | {"ts": began, "dur": now - began})
    if memory_bytes:
        sample = {"Device Type": 1, "Device Id": 0, "Addr": 1, "Bytes": memory_bytes, "Total Allocated": memory_bytes}
        events.append({"ph": "i", "name": "[memory]", "pid": 1, "tid": 1, "ts": BASE_US + 1, "args": sample})
    return json.dumps({"schemaVersion": 1, "distributedInfo": {"rank": rank}, "traceEvents": events}).encode()


def job(*ranks, **options):
    """The files of a job, from each rank's steps."""
    return {f"rank{rank}.pt.trace.json": trace(steps, rank, **options) for rank, steps in enumerate(ranks)}


def steady(milliseconds=100, steps=8, **options):
    return job([{"aten::mm": milliseconds + step % 3 / 10} for step in range(steps)], **options)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def tar(files, mode="w", extra=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        for entry in extra:
            archive.addfile(entry)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def post(client, name, body, **parameters):
    """`body` is an archive, or files to pack."""
    content = tar(body) if isinstance(body, dict) else body
    return client.post("/api/v1/runs", params={"name": name, **parameters}, content=content)


def listed(client, **parameters):
    return {run["id"]: run for run in client.get("/api/v1/runs", params=parameters).raise_for_status().json()["items"]}


def stored(data_dir):
    """The names of all files below the uploads folder."""
    # Unlike rglob, walk bears a folder that a server removes meanwhile.
    return sorted(name for _, _, names in os.walk(data_dir / "uploads") for name in names)
