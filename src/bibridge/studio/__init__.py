"""The studio: a page in the browser that parses, calls and shows."""
