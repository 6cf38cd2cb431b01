"""S2RL (Luo et al., 2022): dense attention over entities, guided by a sparse twin."""
