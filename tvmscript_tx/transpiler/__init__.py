"""Turns a script file into builder Python, by the registry's facts and without running any of it.

`files.translate` is the way in. `format`, `paths`, `resources` and `text` load no libcst.
"""
