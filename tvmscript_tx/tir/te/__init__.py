"""Tensor expressions: the language in which operators say what they compute."""
