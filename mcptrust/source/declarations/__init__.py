"""Tools found by their shape in code: a call, annotation, class or literal with a name and a description.

Nothing is traced, so it does not matter how a tool reaches its server, and one reader serves every language.
"""
