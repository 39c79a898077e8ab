"""The folders and checkpoints that the code of the paper's authors writes."""
