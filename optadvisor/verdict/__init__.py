"""The ranking and the verdict, as values. The sentences are in `report`."""
