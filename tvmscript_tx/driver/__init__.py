"""`compile` and `export`: the one pipeline, from built IR to native code."""
