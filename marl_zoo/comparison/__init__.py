"""Agents against baselines, over environments and seeds: the jobs, their statistics, a report."""
