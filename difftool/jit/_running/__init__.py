"""From an optimized graph to Python functions: `calls` on tensors, `arrays` inside a subgraph, `group` between them."""
