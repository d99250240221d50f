"""Thinking formats, prompts, and the state machine that follows a reply."""
