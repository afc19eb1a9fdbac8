"""The error for a fault that lies in the request and not in a script."""


class InputError(ValueError):
    """A wrong option, an unreadable file, or a need that this machine cannot meet. Exit status 2."""
