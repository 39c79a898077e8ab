"""The neural networks. They know nothing of schedules or of what their output means."""
