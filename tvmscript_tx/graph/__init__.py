"""Private. Relax's type relations, normaliser, `BlockBuilder`, visitors and mutators."""
