"""The `.reno` container, as docs/file-format.md describes it. It knows nothing of what the codecs' payloads mean."""
