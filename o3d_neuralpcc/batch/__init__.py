"""Converts a tree of files, on local cores or on a Dask cluster. Start reading at `folder`.

Workers only read, and write drafts. The process that was called alone records a result and puts it in place, so a
worker may be killed, or do a file twice, without harm.
"""
