"""Continuous batching on PyTorch and the model code of transformers."""
