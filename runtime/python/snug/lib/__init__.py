"""The compiled engine, and its plugins."""
