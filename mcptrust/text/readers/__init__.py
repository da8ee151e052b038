"""One reader a syntax. Each takes decoded text and gives a `Tree`; `text.document` is their public face."""
