"""The error for a fault that lies in the request and not in a script."""


class InputError(ValueError):
    """A wrong call, a wrong configuration or an unreadable file. The command line exits with status 2."""
