"""TVM's JSON for a graph of objects, in which a printed script carries its constants."""
