"""Images paired with their captions."""
