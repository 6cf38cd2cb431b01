"""Packet routing: routers split traffic over paths to keep the busiest link as idle as they can."""
