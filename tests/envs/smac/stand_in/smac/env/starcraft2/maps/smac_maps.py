class SMACMap:
    pass


map_param_registry = {
    "3m": {"n_agents": 3, "n_enemies": 3, "limit": 6, "map_type": "marines"},
    "MMM": {"n_agents": 10, "n_enemies": 10, "limit": 6, "map_type": "MMM"},
}
