"""Stable-baselines3 as a centralised baseline. It is imported only to train or to play."""
