"""The rewrites that `table.py` lists. Each takes a `Source` and yields edits, or raises `Unspellable`."""
