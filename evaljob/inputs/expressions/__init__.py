"""The SQL of `where` and `rating` as a parse tree. Import it only for a job that has SQL: sqlglot is slow to load."""
