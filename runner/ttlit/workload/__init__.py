"""The values that a header gives a launch, and what it expects back."""
