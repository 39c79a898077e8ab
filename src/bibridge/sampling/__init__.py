"""Running a trained model on endpoint tensors, whatever they stand for."""
