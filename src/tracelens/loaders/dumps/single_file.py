"""Any one tensor file, whatever its name, for comparing it with another."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from tracelens.loaders.dumps.container import open_container
from tracelens.loaders.dumps.dtypes import plain_dtype
from tracelens.loaders.dumps.entries import Entry, tensor_columns
from tracelens.loaders.dumps.names import Place
from tracelens.loaders.dumps.tensor_files import array_entry, attach_bin, attach_npy, container_entries, fetch_tensor
from tracelens.model.errors import UnreadableError, os_reason
from tracelens.model.file_names import display_name
from tracelens.model.payloads import Payloads
from tracelens.model.tables import make_table
from tracelens.readers.files import RunFile


def read_tensor_file(
    path: Path, dtype: str | None = None, shape: Sequence[int] | None = None
) -> tuple[pa.Table, Payloads]:
    """Its table of tensors, and the way to their values. `dtype` and `shape` describe a file without a header."""
    file = RunFile(path, display_name(path.name))
    try:
        entries = _entries(file, dtype, shape)
    except (OSError, UnreadableError) as error:
        reason = f"{os_reason(error)}." if isinstance(error, OSError) else error
        raise UnreadableError(f"{display_name(str(path))}: {reason}") from None
    return make_table("dump_tensors", tensor_columns([entries], Place())), partial(fetch_tensor, [file])


def _entries(file: RunFile, dtype: str | None, shape: Sequence[int] | None) -> list[Entry]:
    entry, head, suffix = array_entry(file, file.name), file.head(8), file.path.suffix.lower()
    if head.startswith(b"\x93NUMPY") or suffix == ".npy":
        attach_npy(entry, file, 0)
    elif suffix in (".pt", ".pth", ".pkl", ".npz"):
        raise UnreadableError("Pickles and archives are never loaded. Save the tensor as .npy.")
    elif suffix in (".bin", ".raw"):
        entry.dtype, entry.shape = plain_dtype(dtype) if dtype else entry.dtype, shape or entry.shape
        if not entry.dtype:
            raise UnreadableError("The file has no header and its name gives no type. Say which with --dtype.")
        attach_bin(entry, file, 0)
    elif entries := list(container_entries(open_container(file.path), file, file.name, 0)):
        return entries
    else:
        raise UnreadableError("The file holds no tensor.")
    return [entry]
