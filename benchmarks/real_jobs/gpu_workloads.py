"""Small training steps for one GPU. Each function builds a step, with a fault or its fix chosen by an argument."""

import gc
import itertools
import math
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional
from torch.profiler import record_function
from torch.utils.data import DataLoader, Dataset

Step = Callable[[], None]


def noise(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(*shape, device="cuda", dtype=dtype)


def mlp(width: int, layers: int, dtype: torch.dtype = torch.bfloat16) -> nn.Module:
    pairs = [(nn.Linear(width, width, device="cuda", dtype=dtype), nn.GELU()) for _ in range(layers)]
    return nn.Sequential(*itertools.chain.from_iterable(pairs))


def trainer(model: nn.Module, fused: bool = True) -> Callable[[Tensor], Tensor]:
    """A function that trains on one batch and returns the loss."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=fused, foreach=False)

    def train(batch: Tensor) -> Tensor:
        loss = model(batch).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return train


def training(model: nn.Module, batch: Tensor, fused: bool = True) -> Step:
    train = trainer(model, fused)

    def step() -> None:
        train(batch)

    return step


class Attention(nn.Module):
    def __init__(self, width: int, fused: bool, causal: bool) -> None:
        super().__init__()
        self.fused, self.causal = fused, causal
        self.project_in = nn.Linear(width, 3 * width)
        self.project_out = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        batch, length, width = tokens.shape
        query, key, value = self.project_in(tokens).view(batch, length, 3, -1, 64).permute(2, 0, 3, 1, 4)
        if self.fused:
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        else:
            scores = query @ key.transpose(-2, -1) / math.sqrt(64)
            if self.causal:
                future = torch.ones(length, length, device="cuda", dtype=torch.bool).triu(1)
                scores = scores.masked_fill(future, -math.inf)
            mixed = scores.softmax(-1) @ value
        return self.project_out(mixed.transpose(1, 2).reshape(batch, length, width))


class Block(nn.Module):
    def __init__(self, width: int, fused: bool, causal: bool) -> None:
        super().__init__()
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = Attention(width, fused, causal)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attention(self.attention_norm(tokens))
        return tokens + self.feed_forward(self.feed_forward_norm(tokens))


def transformer(fused: bool = True, causal: bool = True) -> nn.Module:
    with torch.device("cuda"):
        return nn.Sequential(Block(2048, fused, causal), Block(2048, fused, causal)).bfloat16()


def attention(fused: bool = True, causal: bool = True, batch: int = 10) -> Step:
    return training(transformer(fused, causal), noise(batch, 1024, 2048))


class Tokens(Dataset[Tensor]):
    def __init__(self, load_s: float) -> None:
        self.load_s = load_s

    def __len__(self) -> int:
        return 1000

    def __getitem__(self, index: int) -> Tensor:
        time.sleep(self.load_s)
        return torch.full((10, 1024), index % 512)


def loading(load_s: float, workers: int = 0) -> Step:
    batches = iter(DataLoader(Tokens(load_s), batch_size=None, num_workers=workers, pin_memory=True))
    embedding = nn.Embedding(512, 2048, device="cuda", dtype=torch.bfloat16)
    train = trainer(nn.Sequential(embedding, transformer()))

    def step() -> None:
        train(next(batches).to("cuda", non_blocking=True))

    return step


def reading_losses(blocking: bool) -> Step:
    model, batch = mlp(2048, 3), noise(6144, 2048)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def log_loss(loss: Tensor) -> float | Tensor:
        return loss.item() if blocking else loss.detach()

    def step() -> None:
        losses = []
        for _ in range(8):
            prepare_metadata(0.0004)
            loss = model(batch).mean()
            losses.append(log_loss(loss))
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def copying(pinned: bool, prefetch: bool = False) -> Step:
    train = trainer(transformer())
    on_host = torch.randn(10, 1024, 2048, pin_memory=pinned)
    copy_stream = torch.cuda.Stream() if prefetch else torch.cuda.current_stream()

    def to_device() -> Tensor:
        with torch.cuda.stream(copy_stream):
            batch = on_host.to("cuda", non_blocking=pinned)
        if prefetch:
            torch.cuda.current_stream().wait_stream(copy_stream)
            batch.record_stream(torch.cuda.current_stream())
        return batch

    def step() -> None:
        train(to_device().bfloat16())

    return step


def tiny_kernels(pieces: int) -> Step:
    """The same 256 samples a step, in this many micro-batches."""
    model, batches = mlp(256, 10), noise(256, 256).chunk(pieces)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        for batch in batches:
            model(batch).mean().backward()
        optimizer.step()

    return step


def warm_up_for_capture(step: Step) -> None:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()


def capture(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(tensors_kept_alive_by: Step = step) -> None:
        graph.replay()

    return replay


def graphed(step: Step) -> Step:
    warm_up_for_capture(step)
    return capture(step)


def decoding() -> Step:
    model, batch = transformer(), noise(32, 16, 2048)

    @torch.no_grad()
    def step() -> None:
        model(batch)

    return step


def products(dtype: torch.dtype = torch.bfloat16, tf32: bool = False, width: int = 4096, rows: int = 8192) -> Step:
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    return training(mlp(width, 4, dtype), noise(rows, width, dtype=dtype))


def convolutions(layout: torch.memory_format) -> Step:
    layers = [(nn.Conv2d(128, 128, 3, padding=1, bias=False), nn.BatchNorm2d(128), nn.ReLU()) for _ in range(4)]
    model = nn.Sequential(*itertools.chain.from_iterable(layers)).to("cuda", memory_format=layout)
    train = trainer(model)
    images = noise(128, 128, 56, 56).contiguous(memory_format=layout)

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            train(images)

    return step


def many_parameters(fused: bool) -> Step:
    return training(mlp(2048, 24), noise(4096, 2048), fused)


def gated_activation(values: Tensor) -> Tensor:
    curve = 0.5 * values * (1 + torch.tanh(0.79788 * (values + 0.044715 * values * values * values)))
    return curve * torch.sigmoid(values) + 0.1 * values


class Gated(nn.Module):
    def __init__(self, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.linear, self.activation = nn.Linear(4096, 4096, device="cuda", dtype=torch.bfloat16), activation

    def forward(self, values: Tensor) -> Tensor:
        return self.activation(self.linear(values))


def elementwise(compiled: bool) -> Step:
    activation = torch.compile(gated_activation) if compiled else gated_activation
    return training(nn.Sequential(*(Gated(activation) for _ in range(3))), noise(16384, 4096))


def prepare_metadata(seconds: float) -> None:
    """Keeps the interpreter busy, with few calls, so that a profile with stacks stays small."""
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        total = 0
        for number in range(2000):
            total += number


def logged(chore: Callable[[], object] = lambda: None) -> Step:
    """A step that reads its loss once, as most training loops do, and then does a chore on the host."""
    train, batch = trainer(transformer()), noise(20, 1024, 2048)

    def step() -> None:
        train(batch).item()
        chore()

    return step


def collecting_garbage() -> Step:
    return logged(gc.collect)


def extra_kernels(count: int, hidden: bool = False) -> Step:
    """Adds kernels under the annotation `extra_work`. Hidden ones are one thread each, on a side stream."""
    train, batch, matrix = trainer(transformer()), noise(10, 1024, 2048), noise(8192, 8192)
    side = torch.cuda.Stream()

    def step() -> None:
        if hidden:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side), record_function("extra_work"):
                for _ in range(count):
                    torch.cuda._sleep(1_000_000)
        else:
            with record_function("extra_work"):
                for _ in range(count):
                    matrix @ matrix
        train(batch)
        torch.cuda.current_stream().wait_stream(side)

    return step


def grouped_products() -> Step:
    """8 experts share 16,384 tokens: 2 x 16384 x 2048 x 4096 FLOPs in each of the two calls."""
    tokens, experts = noise(16384, 2048), noise(8, 4096, 2048).transpose(1, 2)
    ends = torch.arange(1, 9, device="cuda", dtype=torch.int32) * 2048

    def step() -> None:
        torch._grouped_mm(tokens, experts, offs=ends)
        torch._grouped_mm(tokens.view(8, 2048, 2048), experts)

    return step


def scaled_products() -> Step:
    """2 x 16384 x 4096 x 8192 FLOPs in fp8, once as one product and once shared by 8 experts."""
    left = noise(16384, 4096).to(torch.float8_e4m3fn)
    experts = noise(8, 8192, 4096).to(torch.float8_e4m3fn).transpose(1, 2)
    ends = torch.arange(1, 9, device="cuda", dtype=torch.int32) * 2048
    one, of_rows, of_columns = (torch.ones(shape, device="cuda") for shape in [(), (16384,), (8, 8192)])

    def step() -> None:
        torch._scaled_mm(left, experts[0], one, one, out_dtype=torch.bfloat16)
        torch._scaled_grouped_mm(left, experts, of_rows, of_columns, offs=ends, out_dtype=torch.bfloat16)

    return step


def data_parallel(rows_of_last_rank: int = 16384, late_s: float = 0) -> Step:
    is_last = dist.get_rank() == dist.get_world_size() - 1
    train = trainer(nn.parallel.DistributedDataParallel(mlp(1024, 4), bucket_cap_mb=4))
    batch = noise(rows_of_last_rank if is_last else 16384, 1024)

    def step() -> None:
        if is_last and late_s:
            prepare_metadata(late_s)
        train(batch).item()

    return step
