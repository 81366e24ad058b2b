"""The memories, with their checks of bounds, alignment, initialization and races."""
