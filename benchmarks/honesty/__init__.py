"""Whether `fit` scores on the unlabelled nodes what it says that it will."""
