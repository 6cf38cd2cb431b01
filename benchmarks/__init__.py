"""Timings of marl_zoo and its peers. Run `python -m benchmarks --help` on an idle machine."""
