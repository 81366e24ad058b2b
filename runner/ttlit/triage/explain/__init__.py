"""`ttlit explain`: from a red test to whose fault it is, and the first wrong operation."""
