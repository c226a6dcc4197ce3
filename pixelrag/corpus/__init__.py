"""From documents to shards of units: screenshot tiles or text chunks."""
