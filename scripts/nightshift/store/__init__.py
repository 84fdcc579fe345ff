"""One owner for each file or table that we write."""
