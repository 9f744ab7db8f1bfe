"""How long this process has spent in making kernels, so that a benchmark can report that apart."""

seconds = 0.0
