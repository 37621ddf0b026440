"""`run --client sdk`: the official client plays the steps, behind the interface of our own session."""
