"""The largest inputs that are accepted. Anything past them is refused before it is processed."""

MAX_ROUTERS = 300
MAX_LINKS = 5_000
MAX_PATHS = 400_000
MAX_ROWS = 1_000_000
MAX_TRAFFIC_VALUES = 100_000_000
"""Rows times pairs of routers."""
MAX_TOPOLOGY_BYTES = 20_000_000
MAX_TRAFFIC_BYTES = 500_000_000
"""After unpacking."""
SMALLEST_CAPACITY = 1e-9
LARGEST_NUMBER = 1e18
