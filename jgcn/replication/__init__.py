"""The paper, claim by claim. `docs/results.md` gives the method and our verdicts."""
