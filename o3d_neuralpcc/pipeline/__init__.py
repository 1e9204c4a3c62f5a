"""Between a cloud and the container: quantising, merging, chunking, and choosing and running the codecs."""
