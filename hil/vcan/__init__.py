"""A rig with real vcan interfaces, and the tests that need one."""
