"""Finding Chrome trace files."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tracelens.loaders.base import InnerFolder, LoadContext, Loader, Source
from tracelens.loaders.chrome.captures import CAPTURE_FOLDER, add_captures
from tracelens.loaders.chrome.recording import read_recordings
from tracelens.model.drafts import RecordingDraft
from tracelens.readers.chrome.ranges import range_jobs
from tracelens.readers.chrome.window import GZIP_MAGIC
from tracelens.readers.files import RunFile
from tracelens.readers.text import decode

_TRACE_NAME = re.compile(r"((^|[./])trace|trace_view)\.json(\.gz)?$", re.IGNORECASE)
# Opening every file would be slow beside a dataset or a growing log.
_SURELY_OTHER = re.compile(
    r"\.(csv|tsv|log|out|err|md|rst|html?|pdf|xml|ya?ml|toml|ini|cfg|py[ci]?|sh|ipynb|jsonl|[ch](pp)?|cu|so|o|db|pb|ir"
    r"|np[yz]|pth?|ckpt|bin|safetensors|onnx|pkl|pickle|h5|parquet|arrow|mindrecord|tfrecord|jpe?g|png|gif|bmp|webp"
    r"|svg|wav|flac|mp[34]|zip|tar|tgz|tar\.gz|done|tmp|part|swp)$|tfevents",
    re.IGNORECASE,
)
_TRACE_HEAD = re.compile(
    r'\s*(\{.*"(traceEvents|deviceProperties|distributedInfo)"\s*:|\[\s*\{.*"ph"\s*:\s*"\w")', re.DOTALL
)
_HEAD_BYTES = 64 * 1024


class ChromeTraceLoader(Loader):
    name = "chrome-trace"
    looks_for = "Chrome trace JSON from PyTorch or Ascend (plain or gzip, under any name)"
    inner_folders = (InnerFolder(CAPTURE_FOLDER, is_also_run=True),)

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        traces = {file.name for file in files if _is_trace(file)}
        forms = {_form_of(name) for name in traces}
        # A rank that died while it wrote leaves an empty file, which is claimed so that loading it says so.
        chosen = [file for file in files if file.name in traces or (_form_of(file.name) in forms and _is_blank(file))]
        captures = [file for file in chosen if file.name.startswith(f"{CAPTURE_FOLDER}/")]
        own = [file for file in chosen if not file.name.startswith(f"{CAPTURE_FOLDER}/")]
        return [Source(file.name, [file, *captures]) for file in own]

    def split(self, source: Source, scratch: Path) -> Sequence[Callable[[], object]]:
        return range_jobs(source.files[0].path, scratch)

    def load(self, source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
        trace, *captures = source.files
        for draft in read_recordings(trace, context):
            add_captures(draft, captures, context)
            yield draft


def _form_of(name: str) -> str:
    """What the names of a job's traces have in common: a JSON suffix, or else all but their numbers."""
    return "json" if name.lower().endswith((".json", ".json.gz")) else re.sub(r"[0-9]+", "0", name)


def _is_blank(file: RunFile) -> bool:
    try:
        return not file.head(_HEAD_BYTES).strip(b"\0 \r\n")
    except OSError:
        return False


def _is_trace(file: RunFile) -> bool:
    if _TRACE_NAME.search(file.name):
        return True
    if _SURELY_OTHER.search(file.name):
        return False
    try:
        head = file.head(_HEAD_BYTES)
        if head.startswith(GZIP_MAGIC):
            head = zlib.decompressobj(31).decompress(head, _HEAD_BYTES)
    except PermissionError:
        # Claimed, so that loading it explains the permission.
        return file.name.lower().endswith((".json", ".json.gz"))
    except (OSError, zlib.error):
        return False
    return bool(_TRACE_HEAD.match(decode(head)))
