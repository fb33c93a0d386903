"""What part a dumped tensor plays in training, by its operator's type and name. Dots in a name count as `_`."""

from tracelens.model.vocabulary.patterns import Names

is_parameter_type = Names(r"^Parameter$")
is_weight_name = Names(r"(^|_)(weight|bias)$")
# An optimizer keeps its state under the name of the weight, with one of these in front.
is_optimizer_state = Names(r"^(Default_)?(moments?\d?|accum|adam_[mv]|lamb_[mv]|exp_avg(_sq)?|vhat|mean_square|stat)_")
# The first input of these is the weight that they update.
is_update_type = Names(r"^(Apply(Momentum|Adam\w*|Adagrad\w*|RMSProp|GradientDescent)|Adam|AdamW(eightDecay)?|SGD)$")

is_gradient_name = Names(r"(^|_)Gradients_", r"_(backward|parameters_grad)(_\d+)?$")
# Older dumps leave an operator's scope out of its name.
is_gradient_type = Names(r"Grad(V\d)?$", r"Backprop")

is_activation_type = Names(
    r"^(?i:(leaky_?|p|r)?relu(6|v\d)?|(fast_?)?gelu|[cs]?elu|silu|h?swish|h?sigmoid|tanh|(log_?)?softmax(v2)?)_?$"
)

# These make zeros because they are asked to.
is_filling_type = Names(r"^(?i:(new_?)?zeros?(_?like)?(ext)?|fill\w*|full(_?like)?|memset|atomicaddrclean)_?$")
