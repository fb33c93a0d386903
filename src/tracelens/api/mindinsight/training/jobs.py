"""The list of runs, and their tags."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tracelens.analysers.mindinsight.tags import STARTED_IN_NAME, Plugins, has_whole_summaries, tags_by_plugin
from tracelens.analysers.ordering import ordered
from tracelens.api.answers import json_answer
from tracelens.api.dependencies import CurrentService, ScannedWorkspace, Service
from tracelens.api.many_runs import ask_each
from tracelens.api.mindinsight.errors import PREFIX, Code, MindInsightError, mindinsight_router
from tracelens.api.mindinsight.runs import run_named, train_id_of
from tracelens.api.mindinsight.training.common import ByRun, Paging, Required, base_name, local_time
from tracelens.model.answers.runs import RunInfo
from tracelens.model.errors import NotFoundError, StillLoadingError, UnreadableError
from tracelens.model.schemas.mindspore import MINDSPORE_PROFILER
from tracelens.model.schemas.model_graph import MINDSPORE_GRAPH
from tracelens.model.schemas.training import MINDSPORE_EXPLAIN, MINDSPORE_LINEAGE, MINDSPORE_SUMMARY, TENSORBOARD
from tracelens.workspace import Run, RunData, Workspace

router = mindinsight_router(f"{PREFIX}/datavisual")

CacheStatus = Literal["NOT_IN_CACHE", "CACHING", "CACHED"]
_CACHE_STATUS: dict[str, CacheStatus] = {"queued": "NOT_IN_CACHE", "loading": "CACHING"}
_SUMMARY_FORMATS = (MINDSPORE_SUMMARY, TENSORBOARD)
_TAGGED_FORMATS = (*_SUMMARY_FORMATS, MINDSPORE_GRAPH)
_PROFILE_FORMATS = (MINDSPORE_PROFILER, "ascend-framework", "msprof")
# Past this, the list shows a run that is still loading without its tags, as MindInsight does.
_LIST_WAITS_S = 30
_LOAD_WAITS_S = 0.05


class PluginsAnswer(BaseModel):
    plugins: Plugins


class TrainJob(BaseModel):
    train_id: str
    relative_path: str
    create_time: str | None
    update_time: str | None
    cache_status: CacheStatus
    is_integrity: bool = Field(description="False if a summary file is cut short, damaged or unreadable.")
    summary_files: int
    lineage_files: int
    graph_files: int
    profiler_dir: str | None
    profiler_type: str
    graph_mode: str | None = Field(default=None, description="Only with a profile.")
    dump_dir: None
    plugins: Plugins


class TrainJobs(BaseModel):
    name: str
    total: int
    load_status: str
    train_jobs: list[TrainJob]


class TrainJobsQuery(Paging):
    train_id: str | None = None


class CachesRequest(BaseModel):
    train_ids: list[str] = Field(max_length=1000)


class CacheResult(BaseModel):
    train_id: str
    cache_status: CacheStatus


class CachesAnswer(BaseModel):
    cache_result: list[CacheResult]


class JobTags(BaseModel):
    id: str
    name: str
    tags: list[str]


class SingleJob(BaseModel):
    train_jobs: list[JobTags]


def newest_first(runs: Sequence[RunInfo]) -> list[RunInfo]:
    return ordered(runs, "modified_at", "desc")


def start_time(file_names: Sequence[str], otherwise: datetime | None) -> str | None:
    seconds = [int(match[1]) for name in file_names if (match := STARTED_IN_NAME.search(name))]
    return local_time(datetime.fromtimestamp(max(seconds), UTC) if seconds else otherwise)


def file_names(run: Run, *formats: str) -> list[str]:
    return [file.name for name in formats for source in run.sources(name) for file in source.files]


def _details(run: RunData) -> tuple[Plugins, bool]:
    return tags_by_plugin(run), has_whole_summaries(run)


def _profile_fields(run: Run) -> dict[str, str | None]:
    files = file_names(run, *_PROFILE_FORMATS)
    if not files:
        return {"profiler_dir": None, "profiler_type": ""}
    names = [name.rpartition("/")[2] for name in files]
    devices = [device for device in ("gpu", "cpu") if any(name.startswith(f"{device}_op_") for name in names)]
    is_ascend = not devices or any(name.startswith(("ascend_", "aicore_", "output_op_compute")) for name in names)
    return {
        "profiler_dir": "./" + (files[0].partition("/")[0] if "/" in files[0] else ""),
        "profiler_type": "ascend" if is_ascend else devices[0],
        "graph_mode": "static",
    }


def _train_job(run: Run, details: tuple[Plugins, bool]) -> TrainJob:
    info, summaries, lineages = run.info(), file_names(run, *_SUMMARY_FORMATS), file_names(run, MINDSPORE_LINEAGE)
    return TrainJob(
        train_id=train_id_of(run.name),
        relative_path=train_id_of(run.name),
        create_time=start_time(summaries + lineages, info.modified_at),
        update_time=local_time(info.modified_at),
        cache_status=_CACHE_STATUS.get(info.status, "CACHED"),
        is_integrity=details[1],
        summary_files=len(summaries),
        lineage_files=len(lineages),
        graph_files=len(file_names(run, MINDSPORE_GRAPH)),
        dump_dir=None,
        plugins=Plugins(**dict(details[0])),
        **_profile_fields(run),
    )


def _listed(workspace: Workspace, query: TrainJobsQuery) -> tuple[int, list[tuple[Run, RunInfo]]]:
    if not query.train_id:
        infos = newest_first([info for info in workspace.runs() if info.formats != [MINDSPORE_EXPLAIN]])
        page = []
        for info in infos[query.rows]:
            with contextlib.suppress(NotFoundError):
                page.append((workspace.run(info.id), info))
        return len(infos), page
    try:
        run = run_named(workspace, query.train_id)
    except MindInsightError:
        return 0, []
    return 1, [(run, run.info())]


async def _details_of(service: Service, runs: Sequence[Run]) -> dict[str, tuple[Plugins, bool]]:
    patient = replace(service, load_timeout_s=min(service.load_timeout_s, _LIST_WAITS_S))
    found, skipped = await ask_each(patient, runs, _details, also_skip=(StillLoadingError,))
    failed = (
        await asyncio.to_thread(lambda: {run.id for run in runs if run.info().status == "failed"}) if skipped else set()
    )
    return {run_id: (Plugins(), False) for run_id in failed} | {run.id: details for run, details in found}


@router.get("/train-jobs", operation_id="mindinsight_train_jobs", response_model=TrainJobs)
async def train_jobs(
    service: CurrentService, workspace: ScannedWorkspace, query: Annotated[TrainJobsQuery, Query()]
) -> Response:
    """The runs, the most recently written first."""
    total, page = await asyncio.to_thread(_listed, workspace, query)
    details = await _details_of(service, [run for run, info in page if set(info.formats).intersection(_TAGGED_FORMATS)])

    def answer() -> TrainJobs:
        jobs = [_train_job(run, details.get(run.id, (Plugins(), True))) for run, _ in page]
        return TrainJobs(name=base_name(workspace), total=total, load_status="loaded", train_jobs=jobs)

    return await json_answer(answer, exclude_unset=True)


@router.post("/train-job-caches", operation_id="mindinsight_train_job_caches")
async def train_job_caches(workspace: ScannedWorkspace, body: CachesRequest) -> CachesAnswer:
    """Begin to load these runs. Unknown ones are left out."""
    results = []
    for train_id in body.train_ids:
        status: CacheStatus = "CACHED"
        try:
            await run_named(workspace, train_id).ask_async(lambda data: None, _LOAD_WAITS_S)
        except StillLoadingError:
            status = "CACHING"
        except UnreadableError:
            status = "NOT_IN_CACHE"
        except (MindInsightError, NotFoundError):
            continue
        results.append(CacheResult(train_id=train_id, cache_status=status))
    return CachesAnswer(cache_result=results)


@router.get("/plugins", operation_id="mindinsight_plugins")
async def plugins(named: ByRun, manual_update: bool = False) -> PluginsAnswer:
    """A run's tags. The run is loaded whatever `manual_update` says."""
    return PluginsAnswer(plugins=await named.ask(tags_by_plugin))


@router.get("/single-job", operation_id="mindinsight_single_job")
async def single_job(named: ByRun, plugin_name: Required) -> SingleJob:
    """A run's tags of one kind."""
    if plugin_name not in Plugins.model_fields:
        raise MindInsightError(Code.NO_PLUGIN, f"plugin_name: it is one of {', '.join(Plugins.model_fields)}.")
    found = await named.ask(tags_by_plugin)
    return SingleJob(train_jobs=[JobTags(id=named.train_id, name=named.train_id, tags=getattr(found, plugin_name))])
