"""The messages in MindSpore's summary and graph files, and TensorBoard's event files."""

from tracelens.readers.protobuf import Schema

MINDSPORE_MESSAGES = Schema(
    Event="1 wall_time double, 2 step int64, 3 version bytes, 4 graph bytes, 5 summary Summary, 6 explain Explain",
    Summary="1 value Value*",
    Value="1 tag bytes, 3 scalar float, 4 image Image, 8 tensor Tensor, 9 histogram Histogram, 10 landscape Landscape",
    Landscape="1 grid Points, 2 path Path, 3 method Method, 4 end Points",
    Path="1 steps int32*, 2 points Points",
    Points="1 x Tensor, 2 y Tensor, 3 z Tensor",
    Method="1 decomposition bytes, 2 unit bytes, 3 steps_per_epoch int32",
    Image="1 height int32, 2 width int32, 3 colorspace int32, 4 encoded bytes",
    Histogram="1 buckets Bucket*, 2 nan_count int64, 3 pos_inf_count int64, 4 neg_inf_count int64, 5 max double, "
    "6 min double, 7 sum double, 8 count int64",
    Bucket="1 left double, 2 width double, 3 count int64",
    Tensor="1 dims int64*, 2 dtype int32, 3 floats float*, 4 int32s int32*, 5 int64s int64*, 6 doubles double*, "
    "7 uint64s uint64*, 8 raw bytes",
    LineageEvent="1 wall_time double, 6 train Train, 7 evaluation Evaluation, 9 dataset Pipeline, 10 user User",
    Train="1 parameters Parameters, 2 dataset Dataset, 3 algorithm Algorithm, 4 model Model",
    Parameters="1 optimizer bytes, 2 learning_rate float, 3 loss_function bytes, 4 epoch int32, "
    "5 parallel_mode bytes, 6 device_num int32, 8 batch_size int32",
    Dataset="1 path bytes, 2 size int32",
    Algorithm="1 network bytes, 2 loss float",
    Model="3 path bytes, 4 size int64",
    Evaluation="2 metric bytes, 3 dataset Dataset",
    User="1 items User*, 2 nested UserEntry*, 3 ints IntEntry*, 4 texts TextEntry*, 5 doubles DoubleEntry*",
    Pipeline="1 children Pipeline*, 2 options Options, 3 operations Operation*, 4 sampler Operation",
    Operation="1 options Options, 2 size int32*, 3 weights float*",
    Options="1 texts TextEntry*, 2 lists ListEntry*, 3 bools BoolEntry*, 4 ints IntEntry*, 5 doubles DoubleEntry*",
    UserEntry="1 key bytes, 2 value User",
    IntEntry="1 key bytes, 2 value int32",
    TextEntry="1 key bytes, 2 value bytes",
    DoubleEntry="1 key bytes, 2 value double",
    BoolEntry="1 key bytes, 2 value bool",
    ListEntry="1 key bytes, 2 value Texts",
    Texts="1 items bytes*",
    Explain="1 sample int32, 2 image bytes, 3 true_labels int32*, 4 inference Inference, 5 maps Map*, "
    "6 scores Score*, 7 names Names, 9 occlusions Occlusion*",
    Inference="1 true_confidence float*, 2 predicted_labels int32*, 3 predicted_confidence float*, "
    "4 true_deviation float*, 5 true_low float*, 6 true_high float*, "
    "7 predicted_deviation float*, 8 predicted_low float*, 9 predicted_high float*",
    Map="1 explainer bytes, 2 label int32, 3 image bytes",
    Score="1 metric bytes, 2 explainer bytes, 3 score float, 4 label_scores float*",
    Names="1 label bytes*, 2 explainer bytes*, 3 metric bytes*",
    Occlusion="1 label int32, 2 mask bytes, 3 layers Layer*",
    Layer="1 confidence float, 2 boxes int32*",
)
# Attributes and types stay bytes until they are needed. A value's fields have MindSpore's names, which are shown.
_GRAPH = {
    "Model": "4 graph Graph",
    "Graph": "1 nodes Node*, 3 parameters Named*, 5 constants Named*, 6 root_name bytes",
    "Node": "1 inputs Input*, 2 name bytes, 3 type bytes, 4 scope bytes, 5 attributes bytes*, 6 output bytes, "
    "7 output_index int64, 8 full_name bytes, 9 stack bytes, 10 instance bytes",
    "Input": "1 name bytes, 2 is_control bool",
    "Named": "1 name bytes, 2 content bytes",
    "Value": "1 dtype int32, 2 bool_val bool, 3 int_val int64, 4 uint_val uint64, 5 float_val float, "
    "6 double_val double, 7 str_val bytes, 8 tensor_val Tensor, 9 graph InnerGraph, 10 bool_vals bool*, "
    "11 int_vals int64*, 12 uint_vals uint64*, 13 float_vals float*, 14 double_vals double*, 15 str_vals bytes*, "
    "16 tensor_vals Tensor*, 17 graphs InnerGraph*, 18 values Value*, 19 dict_val Entry*, 20 type_val Type",
    "InnerGraph": "2 name bytes",
    "Entry": "1 key bytes, 2 value Value",
    "Type": "1 data_type int32, 2 tensor_type TensorType, 3 sequence_type Sequence",
    "TensorType": "1 elem_type int32, 2 shape Shape",
    "Sequence": "1 elem_types Type*",
    "Shape": "1 dim Axis*",
    "Axis": "1 size int64",
}
GRAPH_MESSAGES = Schema(
    **_GRAPH,
    Tensor="1 dims int64*, 2 data_type int32, 3 float_data float*, 4 int32_data int32*, 5 int64_data int64*, "
    "6 double_data double*, 7 uint64_data uint64*, 8 raw_data bytes",
)
DEBUGGER_GRAPH_MESSAGES = Schema(**_GRAPH, Tensor="4 dims int64*, 5 data_type int32")
TENSORBOARD_MESSAGES = Schema(
    Event="1 wall_time double, 2 step int64, 3 version bytes, 4 graph bytes, 5 summary Summary, 7 session Session",
    Session="1 status int32",
    Summary="1 value Value*",
    Value="1 tag bytes, 2 scalar float, 4 image Image, 5 histogram Histogram, 6 audio bytes, 7 node_name bytes, "
    "8 tensor Tensor, 9 metadata Metadata",
    Metadata="1 plugin Plugin",
    Plugin="1 name bytes, 2 content bytes",
    Image="1 height int32, 2 width int32, 3 colorspace int32, 4 encoded bytes",
    Histogram="1 min double, 2 max double, 3 count double, 4 sum double, 6 rights double*, 7 counts double*",
    Tensor="1 dtype int32, 2 shape Shape, 4 raw bytes, 5 floats float*, 6 doubles double*, 7 int32s int32*, "
    "8 texts bytes*, 10 int64s int64*, 11 bools bool*, 13 halves int32*, 16 uint32s uint32*, 17 uint64s uint64*",
    Shape="2 axes Axis*",
    Axis="1 size int64",
    HParams="2 experiment Experiment, 3 start SessionStart",
    Experiment="5 metrics MetricInfo*",
    MetricInfo="1 name MetricName",
    MetricName="1 group bytes, 2 tag bytes",
    SessionStart="1 hparams HParamEntry*",
    HParamEntry="1 key bytes, 2 value HParam",
    HParam="2 number double, 3 text bytes, 4 flag bool",
)
