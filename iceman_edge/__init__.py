"""A CAN-bus intrusion detector with verified evasion regions."""
