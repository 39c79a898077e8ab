"""Which cells of two times or conditions form a pair, and which are held out."""
