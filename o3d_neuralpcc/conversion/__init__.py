"""Converts one file to another format."""
