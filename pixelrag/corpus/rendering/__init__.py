"""Drawing one page as tiles."""
