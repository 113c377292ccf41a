"""The HTTP service and its page. It rewrites the SQL that it is sent, and never runs it."""
