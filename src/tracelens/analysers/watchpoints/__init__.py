"""Conditions on dumped tensors, and the tensors that meet them."""
