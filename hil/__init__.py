"""Tests on real kernel CAN sockets and emulated boards."""
