"""What is predicted, how it is scored, and on which patients."""
