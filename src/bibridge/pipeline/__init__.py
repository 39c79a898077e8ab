"""What a trained model does, in the user's own terms."""
