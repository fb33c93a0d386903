"""Memory snapshots of PyTorch's caching allocator, on CUDA, torch_npu and XPU."""
