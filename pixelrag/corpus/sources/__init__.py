"""Where pages come from: archives and folders."""
