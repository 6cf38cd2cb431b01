"""Policies, training-only heads, learning algorithms and replay."""
