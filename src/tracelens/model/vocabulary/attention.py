"""PyTorch's operators for fused attention."""

from tracelens.model.vocabulary.patterns import Names

# The position of `is_causal` among each one's inputs.
CAUSAL_FLAG_AT = {
    "aten::_scaled_dot_product_flash_attention": 4,
    "aten::_scaled_dot_product_flash_attention_backward": 11,
    "aten::_scaled_dot_product_flash_attention_for_cpu": 4,
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward": 7,
    "aten::_scaled_dot_product_efficient_attention": 6,
    "aten::_scaled_dot_product_efficient_attention_backward": 11,
    "aten::_scaled_dot_product_cudnn_attention": 6,
    "aten::_scaled_dot_product_cudnn_attention_backward": 14,
    "aten::_scaled_dot_product_fused_attention_overrideable": 5,
    "aten::_scaled_dot_product_fused_attention_overrideable_backward": 13,
    "aten::_flash_attention_forward": 8,
    "aten::_flash_attention_backward": 11,
    "flash_attn::_flash_attn_forward": 5,
    "flash_attn::_flash_attn_backward": 11,
}

is_attention_backward = Names(r"_backward$")

# These take [batch, length, heads, width]; the others, [batch, heads, length, width].
has_length_before_heads = Names(r"^(aten::_flash_attention_|flash_attn::)")

# The parts of attention that is not fused, as operators or as kernels without one.
is_batched_product = Names(r"^aten::(bmm|baddbmm)_?$", r"(?i:batch_?matmul)", r"^triton_tem_\w*bmm")
is_softmax = Names(r"^(?!.*(?i:log_?softmax|cross_?entropy)).*(?i:softmax)")
is_backward_softmax = Names(r"(?i:softmax_?(backward|grad))")

# Where scaled_dot_product_attention finds no fused kernel for its inputs.
is_attention_fallback = Names(r"^aten::_scaled_dot_product_attention_math$")
