"""Tables, figures and the page: views of a result folder. Nothing here imports JAX."""
