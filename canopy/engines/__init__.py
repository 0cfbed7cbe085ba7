"""The three ways to carry out a sweep: on the actors, compiled, or as a prediction."""
