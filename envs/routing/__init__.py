"""Packet routing: routers split their traffic over paths."""
