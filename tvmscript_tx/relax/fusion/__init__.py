"""What the fusing passes share: a block as a graph, the outlining of its groups, and the merging of kernels."""
