"""From a red test to its cause: what `bisect` and `reduce` share, and each of them."""
