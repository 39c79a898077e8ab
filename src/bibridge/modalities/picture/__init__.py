"""Pictures: their one type, their files, and the codecs that make endpoints of them."""
