"""MindSpore's graphs and landscapes, encoded byte by byte from the field numbers."""

import numpy as np

from samples import training as t
from samples.training import integer, nested, packed

FLOAT32, TENSOR, TUPLE = 11, 14, 31


def tensor_type(*shape):
    sizes = nested(2, *(nested(1, integer(1, size)) for size in shape))
    return integer(1, TENSOR) + nested(2, integer(1, FLOAT32), sizes)


def tuple_type(*parts):
    return integer(1, TUPLE) + nested(3, *(nested(1, part) for part in parts))


def operator(name, *inputs, output=None, instance="", **attributes):
    """`name` is <scope>/<type>-op<number>, and also its key. An input that begins with ^ is a control edge."""
    scope, _, label = name.rpartition("/")
    return nested(
        1,
        *(nested(1, nested(1, each.lstrip("^")), integer(2, each.startswith("^"))) for each in inputs),
        nested(2, name),
        nested(3, label.partition("-")[0]),
        nested(4, scope),
        *(nested(5, nested(1, key), nested(2, value)) for key, value in attributes.items()),
        nested(6, output or tensor_type(2, 3)),
        nested(8, name),
        nested(10, instance),
    )


def parameter(name, *shape):
    return nested(3, nested(1, name), nested(2, tensor_type(*shape)))


def constant(name, value):
    return nested(5, nested(1, name), nested(2, value))


def write_model(folder, *parts, name="ms_output.pb"):
    t.write(folder / name, integer(1, 1), nested(4, *parts))
    return folder


def graph_event(*parts):
    return t.record(nested(4, *parts))


LOAD, PRODUCT, FIRST, SECOND = (
    f"Default/net/{name}" for name in ("fc/Load-op0", "fc/MatMul-op1", "act-ReLU/ReLU-op2", "act-ReLU/ReLU-op3")
)
GRADIENT, UPDATE = "Gradients/net/MatMul-op4", "Default/optimizer-SGD/SGD-op5"
NET = (
    operator(LOAD, "weight", "cst1", output=tensor_type(8, 3)),
    operator(PRODUCT, "x", LOAD, "nothing", "x", transpose_a=integer(1, 1) + integer(2, 0)),
    operator(FIRST, PRODUCT),
    operator(SECOND, FIRST, output=tensor_type(2, 4)),
    operator(GRADIENT, "x", SECOND, output=tensor_type(8, 3)),
    operator(UPDATE, "weight", GRADIENT, f"^{PRODUCT}"),
    parameter("x", 2, 8),
    parameter("weight", 8, 3),
    parameter("unused", 1),
    constant("cst1", integer(1, 5) + integer(3, 7)),
)


def write_times(folder, microseconds):
    """A profile in which each of these operators ran once."""
    rows = "".join(f"{name},{time / 1000},1\n" for name, time in microseconds.items())
    header = "full_kernel_name,execution_time,execution_frequency\n"
    t.write(folder / "profiler/aicore_intermediate_0_detail.csv", (header + rows).encode())


def write_outputs(folder, outputs):
    """A dump of one iteration, in this order."""
    place = folder / "rank_0/Net/0/3"
    place.mkdir(parents=True)
    for time, (name, values) in enumerate(outputs.items(), 1_700_000_000_000_000):
        kind = name.rpartition("/")[2].partition("-")[0]
        np.save(place / f"{kind}.{name.replace('/', '_')}.0.0.{time}.output.0.DefaultFormat.npy", np.float32(values))


def _points(field, *axes):
    def tensor(number, values):
        return nested(number, *(integer(1, size) for size in np.shape(values)), packed(3, np.ravel(values)))

    return nested(field, *(tensor(number, values) for number, values in enumerate(axes, 1)))


LOSS = [[4, 2, 3], [2, 0.5, 1]]


def landscape(tag, steps=(), loss=LOSS, path_points=None):
    """3 x 2 points. The path ends at the origin."""
    along = np.linspace(-1, 0, path_points or len(steps))
    path = nested(2, *(integer(1, step) for step in steps), _points(2, along, along / 2, 0.5 - along)) if steps else b""
    method = nested(3, nested(1, "PCA" if steps else "Random"), nested(2, "epoch"), integer(3, 4))
    grid = _points(1, [-1, 0, 1], [-0.5, 0], loss)
    return t.event(0, t.value(tag, nested(10, grid, path, method, _points(4, [0], [0], [0.5]))))


def write_landscapes(folder):
    parts = landscape("landscape_[3, 5]", (3, 4, 5)), landscape("landscape_[1, 3]", (1, 3)), landscape("landscape_[5]")
    t.write(t.ms_path(folder, 5), *parts)
    return folder


def write_sweep(root, accuracies=(0.9, 0.81, 0.7, 0.62, 0.5, 0.4)):
    """Accuracy falls as the learning rate rises; the batch size has no part in it."""
    for number, accuracy in enumerate(accuracies):
        user = {"owner": "vision"} | ({"warmup": number} if number < 2 else {})
        trained = t.trained("SGD", (number + 1) / 8, 1 - accuracy, (16, 32, 32, 32, 32, 16)[number], **user)
        t.write(t.ms_path(root / f"sweep{number}", 0, "lineage"), trained, t.evaluated(Accuracy=accuracy))
    return root
