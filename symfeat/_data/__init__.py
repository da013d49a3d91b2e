"""The user's data as columns, and work over its rows."""
