"""Models and clusters that are saved in a folder, and applied to new patients from that folder alone."""
