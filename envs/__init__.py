"""Simulators, adapters and their Gymnasium and PettingZoo views."""
