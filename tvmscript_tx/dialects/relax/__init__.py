"""The `R` plugin: Relax as scripts write it."""
