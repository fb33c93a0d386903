"""Small memory snapshots."""

import pickle

from tracelens.tasks.demo.memory_snapshot import frame

NATIVE = frame("??", 0, "torch::unwind::unwind()")


def at(line, name="train", file="/job/train.py"):
    return [NATIVE, frame("/venv/torch/nn/functional.py", 9, "linear"), frame(file, line, name)]


def block(size, frames=None, **fields):
    """Without frames, it is free."""
    state = "inactive" if frames is None else "active_allocated"
    return {"size": size, "requested_size": size, "state": state, "frames": frames or [], **fields}


def segment(address, *blocks, **fields):
    return {
        "device": 0,
        "address": address,
        "total_size": sum(each["size"] for each in blocks),
        "blocks": list(blocks),
        **fields,
    }


def entry(action, addr, size, frames=(), **fields):
    return {"action": action, "addr": addr, "size": size, "frames": list(frames), **fields}


def write_snapshot(path, snapshot):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(snapshot))
    return path
