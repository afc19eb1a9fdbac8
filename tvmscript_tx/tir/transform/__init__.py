"""Passes from the IR that scripts build to the small IR that the code generator takes."""
