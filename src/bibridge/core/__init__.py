"""Pure tensor maths: no files, no printing, no global random state."""
