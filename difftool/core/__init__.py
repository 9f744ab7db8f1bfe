"""The graph: how it is built, walked and freed. Internal, but meant to be read, in this order:

tensor, node      what a tensor and a node hold
op                how an op is declared
dispatch          the one function that every op passes through
plan, saved       how a node is differentiated, and what it keeps for that
backward          the walk
freeing           when the kept arrays go
views, in_place   aliasing and writes
tangents          forward mode
recipes           checkpointing
shortcuts         all the same again, quicker; may be skipped
"""
