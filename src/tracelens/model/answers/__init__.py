"""The answers that the HTTP client returns. Nothing here may import numpy or pyarrow."""
