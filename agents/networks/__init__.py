"""Layers and training tools that all agents share."""
