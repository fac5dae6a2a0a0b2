"""`roboco demo`: a real company in a temporary home, on a sample repository, with only the model scripted."""
