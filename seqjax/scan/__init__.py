"""The one loop over time, and the fast ways to run it."""
