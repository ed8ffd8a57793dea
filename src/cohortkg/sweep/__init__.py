"""Runs, the runner that trains them, and the folder that stores their results."""
