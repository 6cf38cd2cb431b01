"""The papers' claims, tested: plans for `compare`, their per-seed results, and docs/results.md."""
