"""Reading the loss logs that training libraries write."""
