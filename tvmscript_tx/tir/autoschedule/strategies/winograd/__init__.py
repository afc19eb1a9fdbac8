"""Winograd's F(2x2, 3x3): four results of a 3x3 convolution from 16 products for each channel, not 36.

Larger tiles save more products, but their error is three times the direct sum's or more, and it comes
from the whole tile. Here each result is computed from its own window alone.
"""
