"""Talking to running servers: raw and bounded transports, the listing, and the limits on what is started."""
