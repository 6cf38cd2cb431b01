"""The simulators as PettingZoo and Gymnasium environments."""
