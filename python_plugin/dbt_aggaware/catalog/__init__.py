"""The routing catalog: manifest and build records in, tables and rollups out."""
