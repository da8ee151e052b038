"""`mcptrust fix`: rewriting configs to pin versions and take secrets out."""
