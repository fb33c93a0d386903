"""Users' SQL over a run's views. It runs in processes of its own, which alone import DuckDB."""
