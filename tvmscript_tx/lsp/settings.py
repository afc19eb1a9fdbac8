"""What the editor allows. These settings come from the editor alone, and never from a repository."""

from __future__ import annotations

from typing import NamedTuple

from tvmscript_tx.errors import InputError

SECTION = "tvmscript-tx"


class Settings(NamedTuple):
    trusted: bool = False
    """Load the plugins that a project names, and run a script when it is saved."""

    generate: str = "existing"
    """Which scripts get their `NAME_tx.py` on saving: those that have one, `always` or `never`."""

    time_limit: float = 30
    """Seconds that running a saved script may take."""

    def merge(self, options: object) -> Settings:
        """These settings with the editor's, given bare or under our section. Raises `InputError`."""
        given = options.get(SECTION, options) if isinstance(options, dict) else None
        settings = self
        for key, value in given.items() if isinstance(given, dict) else ():
            match key, value:
                case "trusted", bool():
                    settings = settings._replace(trusted=value)
                case "generate", "existing" | "always" | "never":
                    settings = settings._replace(generate=value)
                case "timeLimit", int() | float() if value > 0:
                    settings = settings._replace(time_limit=value)
                case "trusted" | "generate" | "timeLimit", _:
                    raise InputError(f"the editor's setting `{key}` cannot be {value!r}")
        return settings
