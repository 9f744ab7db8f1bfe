"""Layers and losses as modules. Each keeps its settings and parameters, and calls `nn.functional`."""
