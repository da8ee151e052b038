"""The GitHub Action: from the runner's inputs and event to a verdict, a comment and an upload."""
