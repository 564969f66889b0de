"""How quickly a saved predictor answers, and how true its explanations are."""
