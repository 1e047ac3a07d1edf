"""What is normal on a bus, and how it is learned."""
