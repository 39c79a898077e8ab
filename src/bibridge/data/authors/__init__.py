"""The folders that the authors' encoder writes, read in place. docs/data-formats.md says how."""

from bibridge.data.authors.layout import AuthorsFolder, is_authors_folder
from bibridge.data.authors.prepare import authors_training_data

__all__ = ["AuthorsFolder", "authors_training_data", "is_authors_folder"]
