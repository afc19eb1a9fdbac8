"""From a script to builder Python, with the plugins and the cache. None of the script is run."""
