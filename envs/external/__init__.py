"""Adapters for environments from outside the package."""
