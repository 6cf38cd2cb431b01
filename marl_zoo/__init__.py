"""A zoo of multi-agent reinforcement learning agents behind one trainer."""
