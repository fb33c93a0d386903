"""Known ways to make one rank faster: where the trace shows each, and what it would change. The rules word them."""
