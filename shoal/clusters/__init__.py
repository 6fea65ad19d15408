"""The clustering algorithms: scoring, the model, labelling, assignment and maintenance. No I/O."""
