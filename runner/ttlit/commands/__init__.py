"""One module for each subcommand."""

# Named and not imported, since the caller must start at once.
SERVE = "ttlit.commands.serve:serve"
