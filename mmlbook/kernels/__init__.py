"""Compiled loops: arrays in, arrays out. Serial and ``nogil``; `blocks` threads them."""
