import pytest

from samples.jobs import Job
from samples.tables import ask, columns, run_of
from samples.traces import kernel
from tracelens import NotFoundError
from tracelens.analysers.attribution.totals import attribution
from tracelens.model.vocabulary.categories import category_of_kernel, category_of_operator

NODE = "autograd::engine::evaluate_function: "
BLOCK = "model.py(10): forward"


def training_step(flows=True):
    job = Job()

    def forward(name, us, number):
        if flows:
            job.flow("s", number)
        job.operator(name, us, **{"Sequence number": number, "Fwd thread id": 0})

    def backward(node, us, number, recomputed=False):
        with job.on_thread(200), job.within(NODE + node):
            job.wait(1)
            if flows:
                job.flow("f", number)
            with job.within(node, **{"Sequence number": number, "Fwd thread id": 1}):
                if recomputed:
                    with job.module("Dropout_0"):
                        job.operator("aten::native_dropout", 3)
                job.operator("aten::mm", us, kernel="backward_gemm")

    with job.step(1), job.frame("train.py(1): main"):
        # An operator that makes no node has the number of the next one that does.
        job.operator("aten::fill_", 1, **{"Sequence number": 1, "Fwd thread id": 0})
        with job.annotation("encode"), job.module("Block_0"), job.frame(BLOCK):
            with job.module("Linear_3"), job.frame("/usr/lib/torch/nn/modules/linear.py(5): forward"):
                forward("aten::addmm", 100, 1)
            forward("aten::_softmax", 20, 2)
        backward("SoftmaxBackward0", 40, 2)
        backward("AddmmBackward0", 200, 1, recomputed=True)
        with job.on_thread(200), job.within(NODE + "torch::autograd::AccumulateGrad"):
            job.operator("aten::add_", 7)
        with job.annotation("Optimizer.step#SGD.step"):
            job.operator("aten::_foreach_add_", 10)
    job.events.append(kernel("Memcpy HtoD", 0, 2, cat="gpu_memcpy"))
    return job


def times_us(result):
    return {item.name: item.device_ns / 1000 for item in result.items}


@pytest.mark.parametrize("flows", [True, False])
def test_backward_work_is_charged_to_its_forward_module(tmp_path, open_run, flows):
    result = open_run(training_step(flows).write(tmp_path)).analyse("attribution")
    assert times_us(result) == {"Linear": 300, "Block": 60, None: 20, "Dropout": 3}
    assert [(item.count, item.backward_ns) for item in result.items[:2]] == [(2, 200_000), (2, 40_000)]
    assert (result.device_ns, result.missing) == (383_000, None)


def test_every_grouping_adds_up(tmp_path, open_run):
    run = open_run(training_step().write(tmp_path))
    expected = {
        "phase": {"backward": 250, "forward": 121, "optimizer": 10, None: 2},
        "line": {None: 252, BLOCK: 120, "train.py(1): main": 11},
        "forward_line": {BLOCK: 363, "train.py(1): main": 11, None: 9},
        "annotation": {"encode": 363, "Optimizer.step#SGD.step": 10, None: 10},
        "category": {"matmul": 340, "elementwise": 21, "normalisation": 20, "copy": 2},
    }
    assert {by: times_us(run.analyse("attribution", by=by)) for by in expected} == expected


def test_the_tree_leads_to_a_kernel_and_the_kernel_to_its_stacks(tmp_path, open_run):
    run = open_run(training_step().write(tmp_path))
    tree = run.analyse("attribution/tree", limit=7)
    assert (len(tree.nodes), tree.total > 7, tree.nodes[0].device_ns) == (7, True, 383_000)
    leaf = next(node for node in tree.nodes if node.kind == "kernel")
    path = [leaf]
    while path[-1].parent is not None:
        path.append(tree.nodes[path[-1].parent])
    assert [node.name for node in path[-2::-1]] == ["backward", "Block", "Linear", "aten::mm", "backward_gemm"]
    assert run.analyse("attribution/tree", phases=False).nodes[1].device_ns == 360_000

    found = run.analyse("attribution/stack", id=leaf.longest.span)
    assert (found.phase, found.category, found.module) == ("backward", "matmul", "Linear")
    names = [frame.name for frame in found.stack]
    assert names == [NODE + "AddmmBackward0", "AddmmBackward0", "aten::mm", "cudaLaunchKernel"]
    forward = {frame.name for frame in found.forward_stack}
    assert forward >= {"train.py(1): main", "encode", BLOCK, "nn.Module: Linear_3", "aten::addmm"}
    with pytest.raises(NotFoundError, match="no kernel"):
        run.analyse("attribution/stack", id=found.stack[0].span)


def test_a_graph_replay_has_no_phase_and_a_missing_setting_is_named(tmp_path, open_run):
    job = Job()
    job.operator("aten::copy_", 1)
    job.launch("gemm", 50, call="cudaGraphLaunch")
    run = open_run(job.write(tmp_path))
    assert times_us(run.analyse("attribution", by="phase")) == {None: 50, "forward": 1}
    assert "with_stack=True" in run.analyse("attribution").missing


def test_mindspores_scopes_and_ascends_types(tmp_path):
    net = "Default/network-WithLossCell/conv1-Conv2d"
    totals = columns(
        "name type kind count total_ns",
        (f"{net}/Conv2D-op1", "Conv2D", 0, 2, 1000),
        (f"Gradients/{net}/gradConv2D-expand/Conv2DBackpropFilter-op2", "Conv2DBackpropFilter", 0, 2, 3000),
        ("Default/optimizer-Momentum/Mul-op3", "Mul", 0, 2, 500),
        ("aclnnRmsNormGrad_RmsNormGrad", "RmsNormGrad", 0, 1, 200),
        ("aclnnMm_MatMulV2", "MatMulV2", 0, 1, 100),
    )
    run = run_of(tmp_path, {0: {"kernel_totals": totals}})
    assert {by: times_us(ask(attribution, run, by=by)) for by in ("module", "phase", "category")} == {
        "module": {"Conv2d": 4, "Momentum": 0.5, None: 0.3},
        "phase": {"backward": 3.2, "forward": 1, "optimizer": 0.5, None: 0.1},
        "category": {"convolution": 4, "elementwise": 0.5, "normalisation": 0.2, "matmul": 0.1},
    }


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("aten::cudnn_batch_norm_backward", "normalisation"),
        ("aten::_softmax_backward_data", "normalisation"),
        ("aten::convolution_backward", "convolution"),
        ("aten::_convert_indices_from_coo_to_csr", None),
        ("aten::_foreach_norm", "reduction"),
        ("aclnnInplaceAddcdiv", "elementwise"),
        ("aclnnAddmm", "matmul"),
        ("triton_poi_fused_addmm_gelu_3", "elementwise"),
        ("triton_per_fused_native_layer_norm_1", "normalisation"),
        ("void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64>, Is_softcap>", "attention"),
        ("sm90_xmma_fprop_implicit_gemm_bf16bf16", "convolution"),
        ("Cijk_Alik_Bljk_BBS_BH", "matmul"),
        ("void at::native::elementwise_kernel<128, direct_copy_kernel_cuda>", "copy"),
    ],
)
def test_categories(name, category):
    assert (category_of_operator(name) or category_of_kernel(name)) == category
