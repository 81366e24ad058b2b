"""`ttlit capture`. Apart from `plan` and `ledger`, all of this runs inside the user's program."""
