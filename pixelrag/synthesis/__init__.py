"""Training data: questions, their positives and their hard negatives."""
