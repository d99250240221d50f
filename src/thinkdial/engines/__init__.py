"""Engines run programs. Each knows about batches and devices, and nothing about methods."""
