"""Fetching pages and their assets from the web into WARC files."""
