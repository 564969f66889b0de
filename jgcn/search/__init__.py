"""`fit`: a search over models within a time budget, and the ensemble that it ends with."""
