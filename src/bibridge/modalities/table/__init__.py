"""Rows of numbers, in the forms that users have them."""
