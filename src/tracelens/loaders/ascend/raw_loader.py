"""The loader for PROF_* folders that hold only raw data. It reads msprof's output in the data folder, if any."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tracelens.loaders.ascend.files import Content, content_of
from tracelens.loaders.ascend.infer_rank import rank_around
from tracelens.loaders.ascend.layout import is_claimable, outputs_in
from tracelens.loaders.ascend.msprof_run import RawProfile, decode_raw
from tracelens.loaders.ascend.msprof_store import note_use
from tracelens.loaders.ascend.msprof_tool import Msprof, find_msprof
from tracelens.loaders.base import LoadContext, Loader, LoaderSetup, Source
from tracelens.loaders.shared.rank_names import rank_in_name
from tracelens.model.drafts import RecordingDraft
from tracelens.model.errors import MsprofError
from tracelens.readers.files import RunFile

_RAW = re.compile(r"((?:.*/)?PROF_[^/]*/|)(?:host|device_\d+)/(?:data/|sample\.json$)").match
_IN_PROCESS_FOLDER = re.compile(r"((?:.*/)?PROF_[^/]*/|)(?:host|device_\d+)/").match
_FRAMEWORK_FILE = re.compile(r"_ascend_(?:pt|ms)/profiler_(?:info(?:_\d+)?|metadata)\.json$").search


class RawMsprofLoader(Loader):
    name = "msprof-raw"
    looks_for = "raw Ascend profiles (PROF_* with device_N/data), which msprof has to decode"

    def __init__(self, setup: LoaderSetup) -> None:
        self._data_dir = setup.data_dir
        # The msprof that runs while loading, if any.
        self._msprof = find_msprof() if setup.settings.export_raw else None

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        folders: dict[str, list[RunFile]] = defaultdict(list)
        # A framework's folder that has not been analysed yet still names its rank and groups.
        beside: dict[str, list[RunFile]] = defaultdict(list)
        for file in files:
            if _FRAMEWORK_FILE(file.name):
                beside[posixpath.dirname(file.name)].append(file)
            elif (match := _IN_PROCESS_FOLDER(file.name)) and is_claimable(file):
                folders[match[1].rstrip("/")].append(file)
        sources = []
        for name, members in folders.items():
            if any(_RAW(file.name) for file in members) and (raw := _profile(name, members, self._data_dir)):
                sources.append(Source(name or ".", [*members, *beside[posixpath.dirname(name)], *self._needed(raw)]))
        return sources

    def _needed(self, raw: RawProfile) -> list[RunFile]:
        """The receipt and the tool count among the source's files, so that it is loaded again when either changes."""
        receipt = RunFile(raw.receipt_path, ".receipt")
        if self._msprof is None:
            return [receipt]
        tool = RunFile(self._msprof, ".msprof")
        # A load that is about to write the receipt must not be taken for one whose files changed under it.
        return [tool, receipt] if raw.was_decoded() else [tool]

    def load(self, source: Source, context: LoadContext) -> Iterator[RecordingDraft]:
        from tracelens.loaders.ascend.outputs import read_outputs

        raw = raw_profile(source, self._data_dir)
        receipt = raw.receipt()
        if receipt is None and self._msprof:
            try:
                receipt = decode_raw(raw, Msprof(self._msprof))
            except MsprofError as error:
                context.notices.add(error.code, "error", str(error), raw.shown_name)
        if receipt is None:
            context.notices.add("not_exported", "warning", how_to_decode(raw), raw.shown_name)
            yield RecordingDraft(rank=_rank(source, context), facts={"exported": "no"})
            return
        note_use(raw.home)
        context.notices.extend(raw.notices(receipt))
        beside = [file for file in source.files if content_of(file) in (Content.INFO, Content.METADATA)]
        yield from read_outputs(source.name, outputs_in([*raw.output_files(receipt), *beside]), context)


def raw_profile(source: Source, data_dir: Path) -> RawProfile:
    members = [file for file in source.files if _IN_PROCESS_FOLDER(file.name)]
    raw = _profile("" if source.name == "." else source.name, members, data_dir)
    assert raw
    return raw


def msprof_commands(raw: RawProfile) -> str:
    output = shlex.quote(f"--output={raw.name or '.'}")
    return f"msprof --export=on {output} && msprof --analyze=on --rule=communication,communication_matrix {output}"


def how_to_decode(raw: RawProfile) -> str:
    return (
        "This profile is raw, and only the vendor's msprof can read it. Where msprof is installed, "
        "`tracelens msprof` exports a copy. Or, on the Ascend host, run this in the run's folder: "
        f"{msprof_commands(raw)}"
    )


def _profile(name: str, files: Sequence[RunFile], data_dir: Path) -> RawProfile | None:
    below = files[0].name.removeprefix(name).lstrip("/")
    folder = files[0].path.parents[below.count("/")]
    return RawProfile(name, folder, files, data_dir) if folder.name.startswith("PROF_") else None


def _rank(source: Source, context: LoadContext) -> int:
    from tracelens.loaders.ascend.outputs import recorded_rank

    ranks = recorded_rank(source.files, context), rank_in_name(source.name), rank_around(source.files[0], None)
    return next((rank for rank in ranks if rank is not None), 0)
