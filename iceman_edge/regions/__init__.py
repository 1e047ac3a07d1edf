"""The verifier, and the regions and proofs that it yields."""
