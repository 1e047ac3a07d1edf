"""What a person decided about a bus, beside what training learned."""
