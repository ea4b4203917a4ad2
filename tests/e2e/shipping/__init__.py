"""What users build and install."""
