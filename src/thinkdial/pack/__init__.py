"""What is learned for one model, and how it is saved."""
