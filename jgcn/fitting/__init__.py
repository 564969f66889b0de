"""`fit` as a whole: a search, with its predictor and its page in the result folder."""
