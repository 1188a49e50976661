"""Tests that drive a server from Python."""
