"""The expressions of a header: their syntax, their vocabulary, and their values."""
