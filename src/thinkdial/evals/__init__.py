"""Runs methods on problems with known answers, and records what each reply cost and scored."""
