"""Says a test in Python, as a Triton or Gluon program that stands alone."""
