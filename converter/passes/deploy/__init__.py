"""Options that make a file ready to deploy."""
