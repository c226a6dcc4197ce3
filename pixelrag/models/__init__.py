"""Encoders and chat models, each kind behind one interface."""
