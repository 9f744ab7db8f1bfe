"""Two ways to a graph: `statements` and `expressions` read a function's source, and `tracer` watches it run."""
