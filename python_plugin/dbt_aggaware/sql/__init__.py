"""SQL text to blocks in normal form, and back. Knows nothing of dbt, files or connections."""
