"""The paper, claim by claim. `docs/replicate.md` gives the method."""
