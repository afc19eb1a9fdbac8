"""The language server: the protocol's input and output around `api`."""
