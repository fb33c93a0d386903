"""Chrome trace files that stand by themselves, such as those of PyTorch's Kineto."""
