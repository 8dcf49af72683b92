"""Reports and diffs as text, Markdown and HTML."""
