"""Many clouds in one `.reno` file, as docs/sequences.md describes it."""
