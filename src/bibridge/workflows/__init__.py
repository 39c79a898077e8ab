"""Each whole job, written once for any task."""
