"""The trust score and the capability level. `docs/method.md` states the formula."""
