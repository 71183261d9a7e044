"""Sessions as the coding clients write them down, with one module for each client."""
