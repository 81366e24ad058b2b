"""What every layer uses: errors, files, limits, element types and targets."""
