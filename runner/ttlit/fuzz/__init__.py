"""`ttlit fuzz`: makes kernels, judges them, and files each distinct failure as a test."""
