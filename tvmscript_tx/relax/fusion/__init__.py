"""What the fusing passes share: a block as a graph, outlining its groups, and merging kernels."""
