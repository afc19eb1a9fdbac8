"""The automatic scheduler: plain loops to fused, tiled, vectorised and parallel ones.

It works from access patterns alone. `reading` turns nests into stages, `fusing` joins them, and `writing`
gives them loops; `functions` drives it all.
"""
