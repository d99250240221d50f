"""8-bit weights, activations and cache for x86 processors with AVX2 or AVX-512 VNNI."""
