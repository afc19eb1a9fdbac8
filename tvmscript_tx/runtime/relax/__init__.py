"""Runs Relax functions: native segments, and an evaluator for what lies between them."""
