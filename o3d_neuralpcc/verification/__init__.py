"""Decodes the result of a conversion, and checks that it differs from its source only as the options allow."""
