"""From pages to text, and from text to chunks."""
