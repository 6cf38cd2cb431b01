"""The peers' side of each race. These run in the peers' own virtual environment."""
