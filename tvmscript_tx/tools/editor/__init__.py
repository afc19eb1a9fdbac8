"""What an editor asks about a text that is being typed. None of the text is run."""
