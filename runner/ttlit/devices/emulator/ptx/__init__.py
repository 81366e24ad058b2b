"""PTX text to a syntax tree, and what can be learnt from the tree alone."""
