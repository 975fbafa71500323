"""What a live model has served, and the outcomes that came of it."""
