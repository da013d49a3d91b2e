"""Text to terms, and terms back to text."""
