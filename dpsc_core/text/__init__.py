"""Free text: recognising it, its language, and the keywords that name its clusters."""
