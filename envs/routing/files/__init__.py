"""Readers of the topology and traffic files that users bring."""
