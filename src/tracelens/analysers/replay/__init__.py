"""Replay: the graph of what waited for what, and the steps computed again with other durations."""
