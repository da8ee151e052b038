"""The rules that a repository sets: its policy and its waivers."""
