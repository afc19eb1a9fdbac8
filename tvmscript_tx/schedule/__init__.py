"""Private. The automatic scheduler: plain loops to fused, tiled, vectorised and parallel ones.

It works from access patterns alone. `extraction` reads nests as stages, `fusion` and `rows` join
them, and `maps`, `reductions` and `contractions` write their loops; `functions` drives it all.
"""
