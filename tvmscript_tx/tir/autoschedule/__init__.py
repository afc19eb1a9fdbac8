"""The automatic scheduler: plain loops to fused, tiled, vectorised and parallel ones.

It works from access patterns alone. `extract` turns nests into stages, `fusion` joins them, and `strategies`
gives them loops; `scheduler` drives it all.
"""
