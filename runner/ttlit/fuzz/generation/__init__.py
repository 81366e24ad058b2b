"""From a seed to a valid, defined kernel. `configuration.py` says what is made, and how often."""
