"""The compiled planner, and the plugins."""
