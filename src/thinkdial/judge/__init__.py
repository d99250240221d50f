"""Says which sentences of a text use a strategy."""
