"""Jinja templates of the generated C: the core, and one folder per port."""
