"""From a seed and a test of the user's to a variation on it."""
