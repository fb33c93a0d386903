"""Finding dumps: each folder of dump files is a source, and so is each dump.json of msprobe."""

import re
from collections.abc import Iterable, Sequence
from posixpath import basename

from tracelens.loaders.base import InnerFolder, LoadContext, Loader, Source
from tracelens.loaders.dumps import names
from tracelens.model.drafts import RecordingDraft
from tracelens.model.payloads import Payload
from tracelens.readers.files import RunFile, head_of
from tracelens.readers.text import head_text

_GRAPH_FOLDER = re.compile(r"(.*?)[^/]+/([0-9]+)/[0-9]+").fullmatch
_VALUES_FOLDER = "dump_tensor_data"


def _are_devices(entries: Sequence[str]) -> bool:
    return bool(entries) and all(re.fullmatch(r"\d{1,2}", entry) for entry in entries)


class _TensorsInFiles(Loader):
    def fetch(self, source: Source, locator: str) -> Payload:
        from tracelens.loaders.dumps.tensor_files import fetch_tensor

        return fetch_tensor(source.files, locator)


class DumpLoader(_TensorsInFiles):
    name = "dump"
    looks_for = "tensor dumps: Ascend files (Type.name.task.stream.time), MindSpore's .npy and .bin, statistic.csv"
    inner_folders = (
        InnerFolder(r"(rank|device)_\d+"),
        # CANN's dumps lie in <time>/<device>/; people name their runs by the time too.
        InnerFolder(r"\d{14}", _are_devices),
        # MindSpore's rank_N/ may have been renamed, or packed without its name.
        InnerFolder("execution_order", with_siblings=True),
    )

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        folders: dict[str, list[RunFile]] = {}
        order_files = {}
        for file in files:
            if match := file.name.endswith(".csv") and names.ORDER_FILE(file.name):
                order_files[match.groups()] = file
            else:
                folders.setdefault(file.name.rpartition("/")[0], []).append(file)
        for folder, held in folders.items():
            mapping = [file for file in held if basename(file.name) == names.MAPPING_FILE and _maps_dump_names(file)]
            if dumps := [file for file in held if _is_dump_file(file, bool(mapping))]:
                graph = _GRAPH_FOLDER(folder)
                order = [order_files[graph.groups()]] if graph and graph.groups() in order_files else []
                yield Source(f"{folder or '.'}/", [*dumps, *mapping, *order])

    def load(self, source: Source, context: LoadContext) -> Iterable[RecordingDraft]:
        from tracelens.loaders.dumps.folder import read_folder

        return read_folder(source, context)


class MsprobeLoader(_TensorsInFiles):
    name = "msprobe"
    looks_for = "msprobe's dump.json"
    inner_folders = (InnerFolder(rf"step\d+|{_VALUES_FOLDER}"),)

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        indexes = [file for file in files if file.name.endswith("dump.json") and _is_msprobe(file)]
        values: dict[str, list[RunFile]] = {}
        for file in files if indexes else ():
            folder, found, _ = file.name.rpartition(f"{_VALUES_FOLDER}/")
            if found and file.name.endswith(".npy"):
                values.setdefault(folder, []).append(file)
        return [Source(file.name, [file, *values.get(file.name[: file.name.rfind("/") + 1], ())]) for file in indexes]

    def load(self, source: Source, context: LoadContext) -> Iterable[RecordingDraft]:
        from tracelens.loaders.dumps.msprobe import read_msprobe

        return read_msprobe(source, context)


def _is_dump_file(file: RunFile, has_mapping: bool) -> bool:
    name = basename(file.name)
    if names.is_dump_name(name) or (has_mapping and names.HASHED(name)):
        return True
    if name.lower() == names.STATISTICS_FILE:
        from tracelens.loaders.dumps.statistics_csv import has_statistics_header

        return bool(re.search(r"rank_[0-9]+/[^/]+/[0-9]+/[0-9]+/", file.name)) or has_statistics_header(file)
    if name[-1:].isdigit() and (names.CONTAINER(name) or (name.isdigit() and len(name) >= names.MICROSECOND_DIGITS)):
        from tracelens.loaders.dumps.container import starts_like_version_2

        return starts_like_version_2(head_of(file, 16))
    return False


def _maps_dump_names(file: RunFile) -> bool:
    return any(map(names.is_dump_name, names.parse_mapping(head_text(file, 8192)).values()))


def _is_msprobe(file: RunFile) -> bool:
    if re.search(r"(^|/)step[0-9]+/(rank[0-9]*|proc[0-9]+)/dump\.json$", file.name):
        return True
    head = head_text(file)
    return all(key in head for key in ('"task"', '"level"', '"data"')) or '"input_args"' in head
