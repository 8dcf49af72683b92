"""Analyses, rules and rewrites, one a file."""
