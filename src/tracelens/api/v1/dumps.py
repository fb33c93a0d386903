"""Downloading and converting dumps, and comparing two."""

import asyncio
import itertools
import re
from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import Field, FiniteFloat

from tracelens.analysers.dumps.browse import SliceQuery, TensorId, TensorQuery
from tracelens.analysers.dumps.catalog import Catalog, catalog_of
from tracelens.analysers.dumps.comparison import Criteria, DumpComparison, compare_dumps
from tracelens.analysers.tensors.chunks import chunks, require_numbers
from tracelens.analysers.tensors.difference import TensorDifference, tensor_difference
from tracelens.analysers.tensors.metrics import require_same_shape, subtract
from tracelens.api.answers import json_answer
from tracelens.api.dependencies import CurrentService, RequestedRun, ScannedWorkspace, Service
from tracelens.api.problems import documented
from tracelens.api.v1.analyses import RUN_ERRORS
from tracelens.model.answers.jobs import Job
from tracelens.model.errors import NotFoundError, ParameterError
from tracelens.model.queries import PageQuery, SearchText
from tracelens.model.tensors import Tensor, Tolerance, npy_header
from tracelens.workspace import Run
from tracelens.workspace.conversions import RETENTION, ConversionRequest

router = APIRouter(tags=["dumps"])

_ARCHIVE_ERRORS = documented(NotFoundError, ParameterError)
JobId = Annotated[str, Path(description="Of the job that made it.")]


def _bytes_of(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {"schema": {"type": "string", "format": "binary"}}}}}


@router.get(
    "/runs/{run_id}/dumps/download",
    operation_id="download_dump_tensor",
    response_class=StreamingResponse,
    responses=RUN_ERRORS | _bytes_of("application/octet-stream"),
)
async def download_dump_tensor(
    run: RequestedRun, service: CurrentService, query: Annotated[TensorQuery, Query()]
) -> Response:
    """One dumped tensor as a .npy file. Elements that numpy has no type for come as their bytes, in uint8."""

    def fetch(catalog: Catalog) -> tuple[str, Tensor]:
        tensor = catalog.tensor(row := catalog.row_of(query.id))
        payload = catalog.payload(row)
        name = ".".join(filter(None, (tensor.op_type, tensor.op_name[-120:], tensor.direction, tensor.slot)))
        return name, np.frombuffer(payload, np.uint8) if isinstance(payload, bytes) else payload

    name, values = await run.ask_async(lambda data: fetch(catalog_of(data)), service.load_timeout_s)
    return _npy_answer(name, values, chunks(values))


def _npy_answer(name: str, like: Tensor, parts: Iterable[Tensor]) -> Response:
    """The parts, in order, as one file with the shape and the type of `like`."""
    header = npy_header(like.dtype, like.shape)
    name = re.sub(r"[^A-Za-z0-9.-]", "_", name)[:200]
    headers = {
        "Content-Disposition": f'attachment; filename="{name}.npy"',
        "Content-Length": str(len(header) + like.nbytes),
    }
    pieces = itertools.chain([header], (part.tobytes() for part in parts))
    return StreamingResponse(pieces, headers=headers, media_type="application/octet-stream")


class PairQuery(TensorQuery):
    other_id: TensorId
    other_run: SearchText | None = Field(default=None, description="The run of `other_id`. Default: this one.")


class TensorDiffQuery(PairQuery, SliceQuery):
    tolerance: Tolerance = 0
    rtol: FiniteFloat = Field(default=0, ge=0, description="Differences up to atol + rtol * |other| are shown as 0.")
    atol: FiniteFloat = Field(default=0, ge=0)


async def _pair(run: Run, service: Service, query: PairQuery) -> tuple[Tensor, Tensor]:
    other_run = run if query.other_run is None else service.workspace.run(query.other_run)

    async def values(holder: Run, tensor_id: str) -> Tensor:
        def read(catalog: Catalog) -> Tensor:
            return catalog.values(catalog.row_of(tensor_id))

        return await holder.ask_async(lambda data: read(catalog_of(data)), service.load_timeout_s)

    return await values(run, query.id), await values(other_run, query.other_id)


@router.get(
    "/runs/{run_id}/dumps/diff", operation_id="get_dumps_diff", response_model=TensorDifference, responses=RUN_ERRORS
)
async def get_dumps_diff(
    run: RequestedRun, service: CurrentService, query: Annotated[TensorDiffQuery, Query()]
) -> Response:
    """Up to two axes of one dumped tensor minus another, with measures of the whole difference."""
    first, second = await _pair(run, service, query)
    options = query.model_dump(include={"dims", "tolerance", "rtol", "atol", "seek"})
    return await json_answer(lambda: tensor_difference(first, second, **options))


@router.get(
    "/runs/{run_id}/dumps/diff/download",
    operation_id="download_dumps_diff",
    response_class=StreamingResponse,
    responses=RUN_ERRORS | _bytes_of("application/octet-stream"),
)
async def download_dumps_diff(
    run: RequestedRun, service: CurrentService, query: Annotated[PairQuery, Query()]
) -> Response:
    """One dumped tensor minus another as a .npy file, in double precision. No tolerance applies."""
    first, second = await _pair(run, service, query)
    require_same_shape(first, second)
    for tensor in (first, second):
        require_numbers(tensor)
    like = np.broadcast_to(subtract(np.zeros((), first.dtype), np.zeros((), second.dtype)), first.shape)
    return _npy_answer("difference", like, map(subtract, chunks(first), chunks(second)))


class ComparisonQuery(Criteria, PageQuery):
    left: SearchText = Field(description="A run's id.")
    right: SearchText = Field(description="The id of the reference run.")


@router.get("/dump-comparisons", operation_id="compare_dumps", response_model=DumpComparison, responses=RUN_ERRORS)
async def get_dump_comparison(
    workspace: ScannedWorkspace, service: CurrentService, query: Annotated[ComparisonQuery, Query()]
) -> Response:
    """Where two dumps part. This reads the values of both; `limit` and `offset` page each list of the answer."""
    left, right = workspace.run(query.left), workspace.run(query.right)
    reference = await right.ask_async(catalog_of, service.load_timeout_s)
    comparison = await left.ask_async(
        lambda data: compare_dumps(catalog_of(data), reference, query, query.rows), service.load_timeout_s
    )
    return await json_answer(lambda: comparison)


@router.post("/runs/{run_id}/dumps/conversions", operation_id="convert_dumps", status_code=202, responses=RUN_ERRORS)
async def convert_dumps(
    run: RequestedRun,
    service: CurrentService,
    request: Request,
    response: Response,
    asked: ConversionRequest | None = None,
) -> Job:
    """Convert the run's Ascend dump files in the background. The job counts bytes; its `result` is a zip file."""

    def address_of(job: Job) -> str:
        return request.url_for("download_dump_conversion", job_id=job.id).path

    job = await asyncio.to_thread(service.workspace.conversions.start, run, asked or ConversionRequest(), address_of)
    response.headers["Location"] = request.url_for("get_job", job_id=job.id).path
    return job


@router.get(
    "/dump-conversions/{job_id}",
    operation_id="download_dump_conversion",
    description=f"The files of a finished conversion. {RETENTION}",
    response_class=FileResponse,
    responses=_ARCHIVE_ERRORS | _bytes_of("application/zip"),
)
async def download_dump_conversion(job_id: JobId, service: CurrentService) -> Response:
    path = await asyncio.to_thread(service.workspace.conversions.archives.path, job_id)
    return FileResponse(path, media_type="application/zip", filename=f"converted-{job_id[:8]}.zip")


@router.delete(
    "/dump-conversions/{job_id}", operation_id="delete_dump_conversion", status_code=204, responses=_ARCHIVE_ERRORS
)
async def delete_dump_conversion(job_id: JobId, service: CurrentService) -> None:
    """Free the space of a conversion's files now."""
    await asyncio.to_thread(service.workspace.conversions.archives.delete, job_id)
