"""Questions, answering and grading."""
