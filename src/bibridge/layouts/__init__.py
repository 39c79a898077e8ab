"""Finding pairs in folders, tables, shards and Python objects, whatever their two sides hold."""
