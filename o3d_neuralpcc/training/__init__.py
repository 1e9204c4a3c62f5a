"""What codecs share for training their networks. It needs PyTorch."""
