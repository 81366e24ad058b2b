"""A PTX interpreter that also finds the races and stray accesses that hardware hides."""
