"""What the name of a kernel, an operator, an annotation or a lane means. No other package has patterns for these."""
