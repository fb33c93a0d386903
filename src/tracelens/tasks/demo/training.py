"""Sample training summaries. Every number and picture in them is synthetic."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracelens.loaders.training.messages import MINDSPORE_MESSAGES, TENSORBOARD_MESSAGES
from tracelens.readers.records import framed
from tracelens.tasks.demo.base import DemoRun

Fields = dict[str, Any]
Floats = NDArray[np.float64]

_STARTED = 1_700_000_000
_STEPS = 2000
_STEP_S = 0.25
_SLOW_EVERY = 100
_DIVERGES_AT, _NAN_AT = 1200, 1900
_FLOAT32 = 11
_SHAPES = ("disc", "square", "ring")
_EXPLAINERS = {"Gradient": 0.3, "GradCAM": 0.05}
_SIDE = 96


@dataclass(frozen=True)
class _Training:
    optimizer: str
    learning_rate: float
    batch_size: int
    floor: float
    diverges: bool = False


_MINDSPORE_EVENT, _LINEAGE_EVENT = map(MINDSPORE_MESSAGES.message_class, ("Event", "LineageEvent"))


def _write_records(path: Path, kind: Any, events: Iterable[Fields]) -> None:
    path.write_bytes(b"".join(framed(kind(**event).SerializeToString()) for event in events))


def _mindspore_name(suffix: str, later_s: int = 0) -> str:
    return f"events.out.events.summary.{_STARTED + later_s}.0.synthetic_{suffix}"


def _event(step: int, *values: Fields) -> Fields:
    return {"wall_time": _STARTED + step * _STEP_S, "step": step, "summary": {"value": values}}


def _encoded(pixels: Floats, image_format: str = "PNG") -> bytes:
    from PIL import Image

    encoded = io.BytesIO()
    Image.fromarray((np.clip(pixels, 0, 1) * 255).astype(np.uint8)).save(encoded, image_format)
    return encoded.getvalue()


def _image(tag: bytes, pixels: Floats) -> Fields:
    height, width, channels = pixels.shape
    return {
        "tag": tag,
        "image": {"height": height, "width": width, "colorspace": channels, "encoded": _encoded(pixels)},
    }


def _shape(kind: int, x: float = 48, y: float = 48) -> Floats:
    """A disc, a square or a ring, as ones among zeros."""
    rows, columns = np.ogrid[:_SIDE, :_SIDE]
    distance = np.maximum(abs(columns - x), abs(rows - y)) if kind == 1 else np.hypot(columns - x, rows - y)
    return np.asarray((distance < 20) & ((distance > 11) | (kind != 2)), np.float64)


def _noisy_shapes(random: np.random.Generator, noise: float) -> Floats:
    sheet = np.hstack([_shape(kind) for kind in range(len(_SHAPES))])[..., None] * (0.3, 0.7, 1.0)
    return sheet + np.kron(random.normal(0, noise, (_SIDE // 4, _SIDE * 3 // 4, 3)), np.ones((4, 4, 1)))


def _loss(random: np.random.Generator, floor: float, steps: int = _STEPS) -> Floats:
    return (floor + 2.2 * np.exp(-np.arange(steps) * 6 / steps)) * random.lognormal(0, 0.08, steps)


def _write_mindspore(training: _Training, folder: Path) -> None:
    random = np.random.default_rng(training.batch_size + len(training.optimizer))
    loss = _loss(random, training.floor)
    if training.diverges:
        loss[_DIVERGES_AT - 1 :] *= np.exp(np.arange(_STEPS - _DIVERGES_AT + 1) / 200)
        loss[_NAN_AT - 1 :] = np.nan
    events = [{"wall_time": _STARTED, "version": b"MindSpore.Event:1"}, *_mindspore_events(training, loss, random)]
    if not training.diverges:
        events.append(_event(0, _landscape(training.floor)))
    _write_records(folder / _mindspore_name("MS"), _MINDSPORE_EVENT, events)
    _write_lineage(training, float(loss[-1]), folder)


def _mindspore_events(training: _Training, loss: Floats, random: np.random.Generator) -> Iterator[Fields]:
    weights = random.normal(0, 0.1, (8, 3, 5, 5))
    for step, value in enumerate(loss.tolist(), 1):
        scalars = {
            b"loss": value,
            b"grad_norm": value * random.lognormal(0.5, 0.2) * (25 if step == 777 else 1),
            b"train/lr": training.learning_rate * min(step / 100, 1) * (1 - step / (_STEPS + 100)),
        }
        yield _event(step, *({"tag": tag, "scalar": scalar} for tag, scalar in scalars.items()))
        if step % _SLOW_EVERY == 0:
            weights = weights + random.normal(0, 0.05 * min(np.nan_to_num(value, nan=5), 5), weights.shape)
            if np.isnan(value):
                weights[0, 0, :2] = np.nan
            yield _event(
                step,
                {"tag": b"conv1.weight", "histogram": _mindspore_histogram(weights)},
                {
                    "tag": b"conv1.weight",
                    "tensor": {"dims": weights.shape, "dtype": _FLOAT32, "floats": weights.ravel().tolist()},
                },
                _image(b"reconstruction", _noisy_shapes(random, min(np.nan_to_num(value, nan=4), 4) / 4)),
            )


def _landscape(floor: float) -> Fields:
    """A curved valley, along which ten epochs descend."""

    def points(x: Floats, y: Floats, *, is_grid: bool = False) -> Fields:
        across, up = np.meshgrid(x, y) if is_grid else (x, y)
        loss = floor + 0.5 * across**2 + 3 * (up - 0.3 * across**2) ** 2
        return {
            name: {"dims": values.shape, "dtype": _FLOAT32, "floats": values.ravel().tolist()}
            for name, values in (("x", x), ("y", y), ("z", loss))
        }

    left = np.append(np.exp(-0.45 * np.arange(9)), 0)
    x = -1.5 * left
    y = 0.3 * x**2 + 0.25 * left * (-1) ** np.arange(10)
    landscape = {
        "grid": points(np.linspace(-1.8, 0.6, 25), np.linspace(-0.3, 1.1, 25), is_grid=True),
        "path": {"steps": range(1, 11), "points": points(x, y)},
        "method": {"decomposition": b"PCA", "unit": b"epoch", "steps_per_epoch": _STEPS // 10},
        "end": points(x[-1:], y[-1:]),
    }
    return {"tag": b"landscape_[1, 10]", "landscape": landscape}


def _mindspore_histogram(values: Floats) -> Fields:
    finite = values[np.isfinite(values)]
    counts, edges = np.histogram(finite, min(90, len(finite) // 10 + 1))
    width = edges[1] - edges[0]
    return {
        "buckets": [{"left": left, "width": width, "count": int(n)} for left, n in zip(edges, counts, strict=False)],
        "nan_count": values.size - len(finite),
        "min": finite.min(),
        "max": finite.max(),
        "sum": finite.sum(),
        "count": values.size,
    }


def _write_lineage(training: _Training, last_loss: float, folder: Path) -> None:
    def node(kind: bytes, *children: Fields, **options: Any) -> Fields:
        texts = [{"key": b"op_type", "value": kind}, *options.pop("texts", ())]
        return {"children": children, "options": {"texts": texts, **options}}

    source = node(b"ImageFolderDataset", texts=[{"key": b"dataset_dir", "value": b"synthetic-shapes/train"}])
    steps = [{"options": {"texts": [{"key": b"tensor_op_name", "value": name}]}} for name in (b"Decode", b"Rescale")]
    batch = node(
        b"Batch",
        node(b"Map", source) | {"operations": steps},
        ints=[{"key": b"batch_size", "value": training.batch_size}],
    )
    parameters = {
        "optimizer": training.optimizer.encode(),
        "learning_rate": training.learning_rate,
        "loss_function": b"SoftmaxCrossEntropyWithLogits",
        "epoch": 10,
        "device_num": 1,
        "batch_size": training.batch_size,
    }
    train = {
        "parameters": parameters,
        "dataset": {"path": b"synthetic-shapes/train", "size": training.batch_size * _STEPS // 10},
        "algorithm": {"network": b"SyntheticNet", "loss": last_loss},
        "model": {"path": b'{"ckpt": "checkpoints/synthetic.ckpt"}', "size": 494_187},
    }
    user = {
        "items": [
            {"texts": [{"key": b"data", "value": b"synthetic"}]},
            {"doubles": [{"key": b"dropout", "value": training.floor}]},
        ]
    }
    records: list[Fields] = [{"dataset": {"children": [batch]}}, {"train": train}, {"user": user}]
    _write_records(folder / _mindspore_name("lineage"), _LINEAGE_EVENT, records)
    metrics = json.dumps({"Accuracy": 0.33 if training.diverges else round(1 - training.floor / 3, 3)}).encode()
    evaluation = {"metric": metrics, "dataset": {"path": b"synthetic-shapes/test", "size": 1000}}
    _write_records(folder / _mindspore_name("lineage", 600), _LINEAGE_EVENT, [{"evaluation": evaluation}])


def _write_tensorboard(folder: Path) -> None:
    """The first attempt goes wrong from step 600, and the second begins again there."""
    random = np.random.default_rng(1)
    good = _loss(random, 0.2, 1000)
    bad = good * np.exp(np.maximum(np.arange(1000) - 600, 0) / 40)
    hparams = [
        {"key": b"lr", "value": {"number": 0.003}},
        {"key": b"optimizer", "value": {"text": b"AdamW"}},
        {"key": b"batch_size", "value": {"number": 128}},
    ]
    content = TENSORBOARD_MESSAGES.message_class("HParams")(start={"hparams": hparams}).SerializeToString()
    note = {"dtype": 7, "texts": [b"Synthetic data. Restarted from the checkpoint of step 600."]}
    opening = _event(
        0,
        {"tag": b"_hparams_/session_start_info", "metadata": {"plugin": {"name": b"hparams", "content": content}}},
        {"tag": b"note/text_summary", "metadata": {"plugin": {"name": b"text"}}, "tensor": note},
    )
    for attempt, (loss, steps) in enumerate([(bad, range(700)), (good, range(600, 1000))]):
        events = [{"wall_time": _STARTED, "version": b"brain.Event:2"}, *([] if attempt else [opening])]
        for step in steps:
            events.append(_event(step, {"tag": b"loss", "scalar": loss[step]}))
            if step % 50 == 0:
                events.append(_event(step, {"tag": b"accuracy", "scalar": float(np.exp(-loss[step] / 2))}))
                events.append(_event(step, _tensorboard_histogram(random.normal(step / 2000, 0.1 + step / 4000, 500))))
                events.append(_event(step, _image(b"reconstruction", _noisy_shapes(random, loss[step] / 4))))
        name = f"events.out.tfevents.{_STARTED + 300 * attempt}.synthetic.1.0"
        _write_records(folder / name, TENSORBOARD_MESSAGES.message_class("Event"), events)


def _tensorboard_histogram(values: Floats) -> Fields:
    counts, edges = np.histogram(values, 30)
    totals = {"min": values.min(), "max": values.max(), "count": len(values), "sum": values.sum()}
    return {"tag": b"weights", "histogram": {**totals, "rights": edges[1:].tolist(), "counts": counts.tolist()}}


def _write_explanations(folder: Path) -> None:
    random = np.random.default_rng(2)
    names = {
        "label": map(str.encode, _SHAPES),
        "explainer": map(str.encode, _EXPLAINERS),
        "metric": [b"Faithfulness", b"Localization"],
    }
    records: list[Fields] = [{"names": names}, *(_explained_sample(folder, number, random) for number in range(12))]
    for explainer, noise in _EXPLAINERS.items():
        for metric in (b"Faithfulness", b"Localization"):
            scores = random.uniform(0.85 - noise, 0.98 - noise, len(_SHAPES))
            score = {
                "metric": metric,
                "explainer": explainer.encode(),
                "score": scores.mean(),
                "label_scores": scores.tolist(),
            }
            records.append({"scores": [score]})
    events = ({"wall_time": _STARTED, "explain": record} for record in records)
    _write_records(folder / _mindspore_name("explain"), _MINDSPORE_EVENT, events)


def _explained_sample(folder: Path, number: int, random: np.random.Generator) -> Fields:
    def saved(name: str, pixels: Floats) -> bytes:
        path = Path(f"_explain_{_STARTED}", name)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(_encoded(pixels, "JPEG"))
        return path.as_posix().encode()

    truth, (x, y) = number % len(_SHAPES), random.integers(24, _SIDE - 24, 2).tolist()
    predicted = 0 if _SHAPES[truth] == "ring" and number % 2 else truth
    confidence = random.uniform(0.7, 0.99)
    rows, columns = np.ogrid[:_SIDE, :_SIDE]
    heat = np.exp(-((np.hypot(columns - x, rows - y) / 22) ** 2))
    picture = _shape(truth, x, y)[..., None] * random.uniform(0.4, 0.8, 3) + random.uniform(0.1, 0.2, (_SIDE, _SIDE, 3))
    maps = [
        {
            "explainer": name.encode(),
            "label": label,
            "image": saved(f"heatmap/{name}/0/{number}_{label}.jpg", heat + random.normal(0, noise, heat.shape)),
        }
        for name, noise in _EXPLAINERS.items()
        for label in sorted({truth, predicted})
    ]
    layers = [
        {"confidence": confidence * share, "boxes": [x - half, y - half, 2 * half, 2 * half]}
        for half, share in ((24, 0.95), (14, 0.8))
    ]
    return {
        "sample": number,
        "image": saved(f"origin_images/0/{number}.jpg", picture),
        "true_labels": [truth],
        "inference": {
            "true_confidence": [confidence if predicted == truth else 1 - confidence],
            "predicted_labels": [predicted],
            "predicted_confidence": [confidence],
        },
        "maps": maps,
        "occlusions": [{"label": predicted, "mask": b"gaussian:5", "layers": layers}],
    }


def _write_mint(folder: Path) -> None:
    random = np.random.default_rng(3)
    loss = _loss(random, 0.3, 1000)
    loss[601] = 9.5
    biases = np.cumsum(random.normal(0, 0.02, (1000, 8)), axis=0)
    weights = random.normal(0, np.linspace(0.2, 1, 1000)[:, None], (1000, 64))
    files = {
        "loss.log": (f"Tensor loss of type float. Dims: (): {value:g}" for value in loss),
        "bias.log": ("Tensor bias of type float. Dims: (8,): " + ",".join(map("{:g}".format, row)) for row in biases),
        "fc_w.summary": (f"{row.min():g} {row.max():g} {row.mean():g} {row.std(ddof=1):g}" for row in weights),
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="ascii")


RUNS: list[DemoRun] = [
    DemoRun(
        "synthetic-training-adam",
        "A healthy MindSpore training, with one spike of grad_norm at step 777.",
        partial(_write_mindspore, _Training("Adam", 0.001, 32, 0.1)),
    ),
    DemoRun(
        "synthetic-training-momentum",
        "The same with another optimizer and batch size, which ends at a higher loss.",
        partial(_write_mindspore, _Training("Momentum", 0.02, 64, 0.25)),
    ),
    DemoRun(
        "synthetic-training-diverging",
        f"The loss diverges from step {_DIVERGES_AT} and is NaN from step {_NAN_AT}.",
        partial(_write_mindspore, _Training("SGD", 0.5, 32, 0.3, diverges=True)),
    ),
    DemoRun("synthetic-tensorboard", "TensorBoard events of a job that was restarted at step 600.", _write_tensorboard),
    DemoRun("synthetic-explanations", "An image classifier that takes some rings for discs.", _write_explanations),
    DemoRun("synthetic-mint", "Caffe2 mint files; the loss has a spike at line 601.", _write_mint),
]
