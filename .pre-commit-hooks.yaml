- id: mcptrust
  name: mcptrust
  description: Check the repository's MCP servers against its policy and lock
  entry: mcptrust scan
  language: python
  # A config is known by its shape as well as its name, and deleting a file can cause drift, so the whole tree is read.
  pass_filenames: false
  always_run: true
