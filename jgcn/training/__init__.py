"""Pure functions that train one run. Many runs are a `vmap` of them."""
