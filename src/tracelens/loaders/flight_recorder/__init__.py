"""Dumps of PyTorch's flight recorder, which lists the last collectives of one rank."""
