"""What can be learned from IR without running it: index arithmetic, regions, mistakes."""
