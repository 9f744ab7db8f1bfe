"""Autodiff that you can watch."""
