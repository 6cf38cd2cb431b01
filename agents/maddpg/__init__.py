"""MADDPG, PS-MADDPG, ATT-MADDPG and Khead-MADDPG: one algorithm, several critics."""
