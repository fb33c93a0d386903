"""MindInsight's own rules and tables, which its routes answer from."""
