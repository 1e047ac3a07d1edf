"""What a DBC or another network database says about a bus."""
