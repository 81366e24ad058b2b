"""IR as data, read from the generic form that Triton prints, for commands that edit or compare it."""
