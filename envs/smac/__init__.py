"""SMAC: an adapter to the real game, and a battle simulator that needs none."""
