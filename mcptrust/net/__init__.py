"""The one HTTP stack, and the guard that decides which addresses it may connect to."""
