"""Proximal policy optimisation for teams: MAPPO and IPPO."""
