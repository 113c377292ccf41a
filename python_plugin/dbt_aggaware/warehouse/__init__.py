"""Everything that talks to a warehouse: connections, descriptions, freshness and statistics."""
