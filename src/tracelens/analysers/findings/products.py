"""Matrix products and convolutions that are slower than they need be."""

from collections.abc import Iterator
from dataclasses import dataclass

from tracelens.analysers.advice.products import (
    ALIGNMENT,
    GOOD_EFFICIENCY,
    LOW_EFFICIENCY,
    SlowProducts,
    fp32_products,
    misaligned_products,
    odd_size,
    products_far_below_their_roof,
)
from tracelens.analysers.advice.sample import Sample
from tracelens.analysers.cluster.flops import flops_by_rank
from tracelens.analysers.cluster.typical import TypicalStep
from tracelens.analysers.findings.advised import Advice, advised, main_place, place_of_kernels
from tracelens.analysers.findings.base import rule
from tracelens.analysers.findings.device import Loss, worst_of_ranks
from tracelens.analysers.findings.fusion import unfused_work
from tracelens.analysers.findings.proposals import Answer
from tracelens.analysers.lost_work import cut_off_ranks
from tracelens.analysers.memo import per_run
from tracelens.analysers.roofline.counted import arithmetic_rows, bytes_in, flops_in
from tracelens.analysers.roofline.peaks import peaks_of
from tracelens.model.columns import Mask
from tracelens.model.findings import Evidence
from tracelens.model.schemas.cluster import ArithmeticRow
from tracelens.model.shapes import tensors_of
from tracelens.model.vocabulary.categories import is_16_bit_product_kernel
from tracelens.store.reader import RunData

_LARGER_CALLS = "Give each call more work: raise the batch size, or merge small layers that share an input."
_TF32 = 'call torch.set_float32_matmul_precision("high") and leave torch.backends.cudnn.allow_tf32 on'
_HF32 = "set torch_npu.npu.matmul.allow_hf32 = True"


@dataclass(frozen=True)
class _Slow:
    """No kernel belongs to two of these, nor to unfused attention."""

    sample: Sample
    fp32: SlowProducts | None
    misaligned: SlowProducts | None
    others: SlowProducts | None


@per_run
def _slow_products(run: RunData) -> _Slow | None:
    if not (unfused := unfused_work(run)):
        return None
    counted, rest = unfused.sample.counted, unfused.other_rows
    if fp32 := fp32_products(counted, rest):
        rest = rest & ~fp32.rows
    if misaligned := misaligned_products(counted, rest):
        rest = rest & ~misaligned.rows
    return _Slow(unfused.sample, fp32, misaligned, products_far_below_their_roof(counted, rest))


@rule("fp32_products", threshold=0.03)
def fp32_rule(run: RunData, threshold: float) -> Iterator[Answer]:
    if not (found := _slow_products(run)) or not found.fp32:
        return
    sample, rows = found.sample, found.fp32.rows
    has_tf32 = "tf32" in sample.peaks.listed_rates
    allow = _HF32 if sample.is_ascend else _TF32
    if _has_16_bit_products(sample):
        cure = "The other products run in 16 bits. Look for a .float() or a region without autocast there"
        cure += f"; if these must stay fp32, {allow}." if has_tf32 else "."
    elif has_tf32:
        cure = f"If a little less precision will do, {allow}. Autocast to bf16 would gain more."
    else:
        cure = "Run the model under torch.autocast, with a GradScaler if it trains in fp16."
    place, evidence = place_of_kernels(sample, rows)
    units = "cube units' faster modes" if sample.is_ascend else "device's tensor cores"
    sentence = f"products in fp32 leave the {units} unused. They take {{time}}{place}."
    advice = Advice(sample.per_step(sample.work.durations[rows]), sentence, cure, found.fp32.fix, evidence)
    yield from advised(run, sample, advice, "fp32_products", _evidence_page(sample), threshold)


@rule("misaligned_shapes", threshold=0.03)
def misaligned_rule(run: RunData, threshold: float) -> Iterator[Answer]:
    if not (found := _slow_products(run)) or not found.misaligned:
        return
    sample, rows = found.sample, found.misaligned.rows
    size = main_place(sample.counted.label(odd_size), sample.work.durations * rows)
    place, evidence = place_of_kernels(sample, rows)
    sizes = f"the size {size}, which is" if size else "a size that is"
    sentence = f"matrix products with {sizes} no multiple of {ALIGNMENT}, take {{time}}{place}."
    padded = (
        f"{size} to {-(-int(size) // 64) * 64}" if size else "the vocabulary and the hidden sizes to multiples of 64"
    )
    evidence |= {"size": int(size) if size else None}
    time_ns = sample.per_step(sample.work.durations[rows])
    advice = Advice(time_ns, sentence, f"Pad {padded}, so that faster kernels can run.", found.misaligned.fix, evidence)
    yield from advised(run, sample, advice, "misaligned_shapes", _evidence_page(sample), threshold)


@rule("low_utilisation", threshold=0.1)
def low_utilisation(run: RunData, threshold: float) -> Iterator[Answer]:
    found = _slow_products(run)
    if found is None:
        yield from _low_utilisation_from_totals(run, threshold)
    if found is None or found.others is None:
        return
    sample, rows = found.sample, found.others.rows
    counted, durations = sample.counted, sample.work.durations
    efficiency = float(counted.least_ns[rows].sum() / durations[rows].sum())
    largest, _ = counted.label(_call_in_words).heaviest(durations * rows) or ("not named", 0)
    cure = _LARGER_CALLS
    if not _has_16_bit_products(sample) and counted.precisions.where(("fp32", "tf32").__contains__)[rows].any():
        cure += " Use half precision, through autocast."
    peak = sample.peaks.rate(main_place(counted.precisions, durations * rows))
    evidence: Evidence = {"utilisation": efficiency, "peak_tflops_per_s": peak}
    sentence = f"{_reaching(efficiency)} They take {{time}}; the largest is {largest}."
    advice = Advice(sample.per_step(durations[rows]), sentence, cure, found.others.fix, evidence)
    yield from advised(run, sample, advice, "low_utilisation", "roofline", threshold)


def _low_utilisation_from_totals(run: RunData, threshold: float) -> Iterator[Answer]:
    """For work on the CPU, and for profiles that cannot be replayed."""

    def loss_of(rank: int, step: TypicalStep) -> Loss | None:
        flops = None if rank in cut_off_ranks(run) else flops_by_rank(run).get(rank)
        # MindSpore's own figure has no time: it is a mean over operators, in which the tiny ones count as much.
        if not flops or not flops.time_ns or not flops.peak_tflops_per_s:
            return None
        peaks = peaks_of(run, rank)
        rows = [row for row in arithmetic_rows(run.ranks[rank], peaks) if row.time_ns]
        least_ns = sum(peaks.least_ns(flops_in(row), bytes_in(row), flops.peak_tflops_per_s) or 0 for row in rows)
        efficiency = least_ns / flops.time_ns
        if efficiency >= LOW_EFFICIENCY:
            return None
        lost_ns = round((flops.time_ns - least_ns / GOOD_EFFICIENCY) / step.steps)
        evidence: Evidence = {"utilisation": efficiency, "peak_tflops_per_s": flops.peak_tflops_per_s}
        return Loss(lost_ns, f"{_reaching(efficiency)} That costs {{time}}.", evidence)

    return worst_of_ranks(run, threshold, loss_of, "low_utilisation", "roofline", _LARGER_CALLS)


def _reaching(efficiency: float) -> str:
    return f"products and convolutions reach {efficiency:.1%} of what the device's peak rate and memory allow."


def _has_16_bit_products(sample: Sample) -> bool:
    is_narrow: Mask = sample.counted.is_half | sample.counted.precisions.where("fp8".__eq__)
    return bool(is_narrow.any() or sample.work.names.where(is_16_bit_product_kernel).any())


def _evidence_page(sample: Sample) -> str:
    return "roofline" if sample.recording.has("arithmetic") else "kernels"


def _call_in_words(row: ArithmeticRow) -> str:
    shapes = ("x".join(map(str, tensor.shape)) for tensor in tensors_of(row.input_shapes or "", "")[:3])
    return f"{row.type} ({', '.join(shapes)})"
