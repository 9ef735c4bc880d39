"""One reader a format. Each turns a file into named columns and gives them no meaning."""
