"""What the commands and the language server do, apart from input, output and rendering."""
