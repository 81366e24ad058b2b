"""`ttlit diff`: what a change to the compiler does to a suite."""
