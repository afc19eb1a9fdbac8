"""What there is to work on: a project's settings, and its scripts and notebooks."""
