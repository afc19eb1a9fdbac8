"""From a script to IR, by running it: loaded from a file, generated, or under a live decorator."""
