import pytest

from tracelens.model.rank_lists import ranks_in
from tracelens.model.vocabulary.collectives import operator_in_name
from tracelens.model.vocabulary.kernels import is_collective_kernel


@pytest.mark.parametrize(
    "name",
    [
        "ncclSymkDevKernel_AllReduce_AGxLL_R_sum_bf16(ncclSymkDevWorkArgs4K)",
        "mscclKernel_Sum_hip_bfloat16_LL_false",
        "oneccl_allreduce_pcie<float>",
        "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)",
        "two_shot_all_reduce_kernel_inplace",
        "void sglang::cross_device_reduce_2stage<__half, 8>(RankData*)",
        "_ZN5aiter26cross_device_reduce_1stageIDF16bLi8EEEvPNS_8RankDataE",
        "void quickreduce::allreduce_prototype_twoshot<Kernel>(int)",
        "void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<1>(int)",
        "void deep_ep::internode_ll::dispatch<true, 7168>(void*)",
        "void deep_ep::intranode::cached_notify_combine<8>(void**)",
        "void dpsk::ep::internode::notify_dispatch<false, 8>(int)",
        "_ZN7deep_ep9intranode7combineI12hip_bfloat16Li8EEEvPT_",
        "allreduceAicpuKernel",
        "broadcastAivKernel",
    ],
)
def test_collectives_of_other_libraries(name):
    assert is_collective_kernel(name)


@pytest.mark.parametrize(
    "name",
    [
        "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float>>(int)",
        "reduce_segments",
        "paged_attention_ll4mi_reduce_kernel",
        "void at::native::vectorized_gather_kernel<16, long>(char*)",
        "_combined_routing_compute",
        "void deep_ep::layout::get_dispatch_layout<256, 32, 8>(long const*)",
        "void softmax<cub::WarpAllReduce<float>>(float*)",
        "triton_poi_fused_add_all_reduce_wait_tensor_3",
        "aclnnAllGatherMatmul_AllGatherMatmul",
        "Gradients/Default/gradAllGather/Mul-op3",
        "AllGatherBlock/Mul-op3",
    ],
)
def test_kernels_that_only_sound_like_one(name):
    assert not is_collective_kernel(name)


@pytest.mark.parametrize(
    ("name", "operator"),
    [
        ("ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)", "SendRecv"),
        ("ncclSymDevKernel_ReduceScatter_LL_sum_f32(args)", "ReduceScatter"),
        ("hcom_allReduce__503_1_1", "allReduce"),
        ("Default/network/AllGather-op12", "AllGather"),
    ],
)
def test_the_operator_in_a_name(name, operator):
    assert operator_in_name(name) == operator


@pytest.mark.parametrize(
    ("written", "size", "ranks"),
    [
        ([4, 0], 2, [4, 0]),
        ("[0, 1]", 2, [0, 1]),
        ("[0, 8, 16, ..., 56]", 8, list(range(0, 64, 8))),
        ([2, 3, "...", 9], None, list(range(2, 10))),
        ("[0, 1, ...]", 5, [0, 1, 2, 3, 4]),
        # Not evenly spaced, by what is shown or by the size.
        ("[0, 1, 8, 9, ..., 57]", 16, None),
        ("[0, 1, 2, ..., 63]", 32, None),
        ("[0, 1, ..., 999999999]", None, None),
        ("all", 2, None),
        ([0, -1], 2, None),
    ],
)
def test_a_groups_ranks(written, size, ranks):
    assert ranks_in(written, size) == ranks
