"""Finds the signals in payloads, learns which of them predict each other, and follows them."""
