"""File formats, the encoded store, and the streams of batches that training reads."""
