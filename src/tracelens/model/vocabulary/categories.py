"""What kind of computation an operator or a kernel is."""

from typing import Literal

from tracelens.model.vocabulary.patterns import Names

Category = Literal[
    "matmul", "attention", "convolution", "normalisation", "elementwise", "reduction", "communication", "copy", "other"
]


def _aten(names: str) -> str:
    """PyTorch's operators of these names, with their in-place, private and backward forms."""
    return rf"^aten::_?({'|'.join(names.split())})(_backward\w*)?_?$"


def _ascend(names: str) -> str:
    """Ascend's and MindSpore's types of these names, with their aclnn calls, versions and gradients."""
    return rf"^(aclnn(Inplace)?|Inplace)?(?i:{'|'.join(names.split())})(Grad|Backward)?(V\d|D)?\d*$"


# In both tables, the first category that matches counts.
_OF_OPERATOR: dict[Category, Names] = {
    "attention": Names(r"(?i:attention|flash_?attn|fmha)"),
    "convolution": Names(r"^aten::\w*conv(olution|\dd|_)", r"^(aclnn|Depthwise)?Conv(olution|\dD)"),
    "matmul": Names(
        _aten("mm bmm mv dot addmm addbmm addmv baddbmm matmul linear addmm_activation int_mm"),
        _aten(r"scaled_mm(_v2)? (scaled_)?grouped_mm weight_int\dpack_mm"),
        _ascend("(Batch|Grouped|Quant|QuantBatch|WeightQuantBatch)?MatMul Mm Addmm Baddbmm Gemm Dense"),
    ),
    "normalisation": Names(
        r"^aten::\w*(layer|batch|group|instance|rms|weight)_norm",
        _aten("softmax log_softmax safe_softmax masked_softmax"),
        _ascend(r"(Add)?(Layer|Batch|Group|Instance|Rms)Norm\w* BNTraining\w+ BNInfer (Log|ScaledMasked)?Softmax"),
    ),
    "copy": Names(
        _aten("copy to_copy clone contiguous cat stack foreach_copy local_scalar_dense roll flip repeat"),
        _ascend("TransData Transpose Cast TensorMove Copy Concat Cat Pack Slice StridedSlice Split SplitV AsStrided"),
        _ascend("BroadcastTo Tile MemSet AtomicAddrClean"),
    ),
    "reduction": Names(
        _aten("sum mean prod amax amin argmax argmin all any var std var_mean norm linalg_vector_norm logsumexp"),
        _aten(r"cumsum cumprod foreach_norm \w*pool\dd\w*"),
        _ascend(r"Reduce(Sum|Mean|Max|Min|Prod|All|Any) Arg(Max|Min)\w* LpNorm\w* Cumsum \w*(Max|Avg)Pool\w*"),
        r"^BiasAddGrad$",
    ),
    "elementwise": Names(
        _aten("add sub rsub mul div neg abs pow sqrt rsqrt reciprocal exp log sin cos erf lerp addcmul addcdiv"),
        _aten(r"relu gelu silu elu leaky_relu sigmoid tanh hardtanh hardswish threshold clamp\w* native_dropout"),
        _aten(
            r"eq ne lt le gt ge is(nan|inf|neginf) where masked_fill fill zero foreach_\w+ fused_(adamw?|sgd|adagrad)"
        ),
        _ascend(
            "Adds? AddN Subs? Muls? (Real)?Divs? Neg Abs Pows? Square R?sqrt Exp Log Sin Cos Addc(mul|div) BiasAdd"
        ),
        _ascend("Relu (Fast)?Gelu Silu Swish SwiGlu Sigmoid Tanh Threshold DropOutDoMask RotaryPositionEmbedding"),
        _ascend(r"Equal Greater Less Select MaskedFill Fill (Zeros|Ones)Like Zero One Assign(Add|Sub)? Foreach\w+"),
        r"^(Fused\w*)?Apply[A-Z]",
    ),
}

_OF_KERNEL: dict[Category, Names] = {
    # Inductor names a kernel for the operators that it came from, even if it holds only their epilogue.
    "elementwise": Names(r"^triton_(poi|for)_", r"elementwise_kernel(?!.*direct_copy)", r"multi_tensor_apply"),
    "normalisation": Names(r"(?i:(layer|batch|group|rms)_?norm|softmax)", r"bn_(fw|bw)_"),
    "reduction": Names(r"^triton_(red|per)_", r"at::native::reduce_kernel", r"Device(Reduce|Scan)"),
    "copy": Names(r"direct_copy|CatArray|nchwToNhwc|nhwcToNchw|batched_transpose|_TransData|_Cast$"),
    "attention": Names(r"(?i:attention|flash_(fwd|bwd)|flash_?attn|fmha|attn_(fwd|bwd)|sdpa)"),
    "convolution": Names(r"(?i:conv(?!ert)|winograd|fprop|dgrad|wgrad)", r"^igemm_(fwd|bwd|wrw)"),
    "matmul": Names(r"(?i:gemm|gemv|matmul)", r"^(Cijk_|nvjet_|bmm_)", r"^triton_tem_\w*mm", r"splitKreduce"),
}
# All that these write is among their inputs, and they do not read it.
writes_no_new_tensor = Names(r"^aten::(copy_|fill_|zero_)$")

# An operator's inputs are `float` whether or not it rounds them to tf32. CUTLASS's tf32 is s1688 with no type.
is_tf32_kernel = Names(r"(?i:[tx]f32)", r"s1688(gemm|fprop|dgrad|wgrad)(?!_(f|fp|bf)16)", r"^nvjet_sss", r"_S_MX_")

is_16_bit_product_kernel = Names(r"(?i:(bf|fp?)16.*gemm|gemm.*(bf|fp?)16)", r"^nvjet_(ts|hs)", r"^Cijk_\w+_(BBS|HHS)_")
is_fp32_product_kernel = Names(r"sgemm", r"gemm_f32f32_f32f32")

# CUTLASS names the elements that a kernel loads at once. With 16-bit types, aligned ones load 8.
is_misaligned_kernel = Names(r"tensorop_\w*(f16|bf16)\w*_align[12]\b")

# Kernels that already do the work of several operators, or of one for many tensors.
is_fused_kernel = Names(r"^triton_", r"multi_tensor_apply", r"(?i:foreach)", r"^FusionOp_")
is_foreach_operator = Names(r"^aten::_foreach_", r"^(aclnn)?Foreach")
is_fused_update = Names(
    r"^aten::_fused_", r"Fused\w*(Adam|Sgd|Adagrad)|AdamFunctor", r"Apply(Adam|Momentum)", r"^triton_"
)

_is_activation_kernel = Names(r"act_and_mul|rotary_embedding")


def category_of_operator(operator: str) -> Category | None:
    return next((category for category, names in _OF_OPERATOR.items() if names(operator)), None)


def category_of_kernel(kernel: str) -> Category | None:
    if _is_activation_kernel(kernel):
        return "elementwise"
    return next((category for category, names in _OF_KERNEL.items() if names(kernel)), None)
