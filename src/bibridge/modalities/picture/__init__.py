"""Pictures of any size, pixel for pixel: colour, grey, deep grey and label maps."""
