"""A neural intrusion detector for flow tables, guarded by a learned evasion detector.

After Nguyen, Do, Phan and Pham, "An interpretable approach for trustworthy intrusion detection
systems against evasion samples" (2023). Needs the `neural` extra; nothing else imports it.
"""
