"""One YAML file of presets per agent."""
