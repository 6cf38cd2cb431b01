"""The multi-agent particle worlds."""
