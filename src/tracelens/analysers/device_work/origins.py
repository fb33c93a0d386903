"""Whose work each kernel is: its operator, category and phase, and the modules and lines around its launch."""

from collections.abc import Callable
from functools import cached_property, reduce
from operator import or_
from typing import Literal

import numpy as np

from tracelens.analysers.device_work.host import Host, Layer, Moments
from tracelens.analysers.device_work.labels import Labels, Value, no_labels, text_labels
from tracelens.analysers.device_work.sites import Sites, launch_sites
from tracelens.analysers.device_work.work import DeviceWork
from tracelens.model.columns import Groups
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.categories import Category, category_of_kernel, category_of_operator
from tracelens.model.vocabulary.frames import (
    Phase,
    cells_in_name,
    is_optimizer_step,
    module_class,
    optimizer_class,
    phase_in_name,
    phase_of_type,
)
from tracelens.model.vocabulary.host import is_torch_operator
from tracelens.model.vocabulary.kernels import kernel_type
from tracelens.model.vocabulary.runtime import is_graph_launch

# Names, outermost first.
Stack = tuple[str, ...]
Level = Literal["module", "line", "annotation"]


class Origins:
    """Each answer has one label for each row of `work`, and is worked out when first asked for."""

    def __init__(self, work: DeviceWork) -> None:
        self.work = work
        self.sites = launch_sites(work)

    @cached_property
    def operators(self) -> Labels[str]:
        """The innermost operator around the launch, or the type in a kernel table."""
        return self.of_operators("name") | self.work.types

    def of_operators(self, column: str) -> Labels[str]:
        """A text column of the operators' spans, such as `input_shapes`."""
        return self._over_sites(lambda sites: text_labels(sites.host.spans[column], sites.operators))

    @cached_property
    def operator_calls(self) -> Groups:
        """The rows, grouped by the call of the operator that launched them. Work without one stands alone."""
        work = self.work
        calls = -1 - np.arange(len(work))
        for sites in reversed(self.sites):
            in_operator = sites.operators >= 0
            calls[sites.rows[in_operator]] = sites.operators[in_operator]
        # Each replay of a graph runs the captured calls once more.
        replays = np.where(work.operators >= 0, -1, work.calls)
        return Groups.by(calls, replays)

    @cached_property
    def categories(self) -> Labels[Category]:
        work = self.work
        layers: list[Labels[Category]] = [
            Labels.on(work.kinds == Kind.COMMUNICATION, "communication"),
            Labels.on(work.kinds == Kind.COPY, "copy"),
            self.operators.map(category_of_operator),
            work.names.map(lambda name: category_of_operator(kernel_type(name)) or category_of_kernel(name)),
            Labels.on(np.ones(len(work), np.bool_), "other"),
        ]
        return reduce(or_, layers)

    def inside(self, test: Callable[[str], object], column: str = "name") -> Labels[str]:
        """A text column of the innermost operator or annotation around the launch whose name passes a test."""

        def of_sites(sites: Sites) -> Labels[str]:
            layer = Layer(sites.host, sites.host.select(Kind.ANNOTATION, Kind.OPERATOR, named=test))
            return text_labels(sites.host.spans[column], layer.innermost(sites.moments))

        return self._over_sites(of_sites)

    @cached_property
    def optimizers(self) -> Labels[str]:
        """The class of the optimizer in whose step the work was launched."""
        return self.inside(is_optimizer_step).map(optimizer_class)

    @cached_property
    def phases(self) -> Labels[Phase]:
        layers: list[Labels[Phase]] = [
            self._over_sites(_backward),
            Labels.on(self.optimizers.known, "optimizer"),
            self._over_sites(_forward),
            self.work.names.map(phase_in_name),
            self.work.types.map(phase_of_type),
        ]
        return reduce(or_, layers)

    def stacks(self, level: Level, *, through_backward: bool = True) -> Labels[Stack]:
        """The modules, functions or annotations around each launch.

        Backward work that has none of its own gets those of its forward operator, if `through_backward`.
        """

        def of_sites(sites: Sites) -> Labels[Stack]:
            layer = layer_of(sites.host, level)
            moments = sites.moments
            if through_backward and len(layer):
                moments = moments.otherwise(layer.innermost(moments) >= 0, sites.forward)
            return _stacks_at(sites.host, layer, moments, module_class if level == "module" else str)

        stacks = self._over_sites(of_sites)
        if level == "module":
            return stacks | self.work.names.map(lambda name: cells_in_name(name) or None)
        return stacks

    def innermost(self, level: Level, *, through_backward: bool = True) -> Labels[str]:
        return self.stacks(level, through_backward=through_backward).map(lambda stack: stack[-1])

    def _over_sites(self, labels_of: Callable[[Sites], Labels[Value]]) -> Labels[Value]:
        count = len(self.work)
        return reduce(or_, (labels_of(sites).placed(sites.rows, count) for sites in self.sites), no_labels(count))


def layer_of(host: Host, level: Level) -> Layer:
    if level == "module":
        return host.modules
    return host.frames if level == "line" else host.annotations


def _backward(sites: Sites) -> Labels[Phase]:
    return Labels.on(sites.host.backward_nodes.innermost(sites.moments) >= 0, "backward")


def _forward(sites: Sites) -> Labels[Phase]:
    """What is in no other phase, where the trace would have shown one. A graph's replay may hold all three."""
    has_operators = len(sites.host.select(Kind.OPERATOR, Kind.ANNOTATION, named=is_torch_operator)) > 0
    return Labels.on(~sites.host.names(sites.calls).where(is_graph_launch) & has_operators, "forward")


def _stacks_at(host: Host, layer: Layer, moments: Moments, shown: Callable[[str], str]) -> Labels[Stack]:
    # Many launches share their innermost span, and many of those their names: only distinct stacks are spelt out.
    leaves = Groups.by(layer.innermost(moments))
    levels = [host.names(ids).map(shown) for ids in layer.enclosing(moments.take(leaves.sample_row))]
    if not levels:
        return no_labels(len(moments.instants))
    alike = Groups.by(*(level.codes for level in levels))
    stacks = (tuple(filter(None, (level[leaf] for level in reversed(levels)))) for leaf in alike.sample_row)
    return Labels.of(stack or None for stack in stacks).take(alike.of_row[leaves.of_row])
