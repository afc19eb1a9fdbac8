"""The operators that belong to Relax itself: calls, effects, memory and devices."""
