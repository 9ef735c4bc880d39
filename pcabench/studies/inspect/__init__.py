"""Is a reduced space any good? One file a view; `study` puts them together."""
