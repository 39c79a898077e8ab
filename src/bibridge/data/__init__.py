"""Readers of users' files, and the encoded store that training streams from."""
